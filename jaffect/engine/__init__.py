"""The one training loop. It knows no task."""

from jaffect.engine import hosts
from jaffect.engine.devices import configure, map_rows, own_rows, total
from jaffect.engine.loop import Outcome, Stage, run
from jaffect.engine.program import PRECISIONS, precision
from jaffect.engine.steps import TrainState, gradient_step, initial_state
from jaffect.engine.sweeps import random_search, select, stack

__all__ = [
    "PRECISIONS",
    "Outcome",
    "Stage",
    "TrainState",
    "configure",
    "gradient_step",
    "hosts",
    "initial_state",
    "map_rows",
    "own_rows",
    "precision",
    "random_search",
    "run",
    "select",
    "stack",
    "total",
]
