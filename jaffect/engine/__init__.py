"""The one training loop. It knows no task."""

from jaffect.engine.devices import configure, map_rows, total
from jaffect.engine.loop import Outcome, Stage, run
from jaffect.engine.steps import TrainState, gradient_step, initial_state
from jaffect.engine.sweeps import random_search, select, stack

__all__ = [
    "Outcome",
    "Stage",
    "TrainState",
    "configure",
    "gradient_step",
    "initial_state",
    "map_rows",
    "random_search",
    "run",
    "select",
    "stack",
    "total",
]
