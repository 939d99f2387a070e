"""Plots and the HTML page. It knows no model."""
