"""One module for each experiment, with a `get_config()`."""
