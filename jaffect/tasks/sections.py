"""The sections that every task's report has."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaffect.report.page import Section, Table
from jaffect.tasks import settings


def settings_table(config: Any) -> Section:
    rows = [[key, str(value)] for key, value in settings.flatten(config) if key != "note"]
    return Section("Settings", tables=[Table(["Setting", "Value"], rows)], folded=True)


def learning_curves(panels: Mapping[str, tuple[np.ndarray, np.ndarray]], text: str) -> Section:
    """A panel for each (steps, `[steps, members]`), with the last member drawn heavy."""
    from jaffect.report import plots  # Plotting is slow to import.

    return Section("Learning curves", text, pictures=[plots.curves(panels)])
