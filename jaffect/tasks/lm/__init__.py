"""Language models with an affect or a speech term (thesis chapter 6)."""

from pathlib import Path
from typing import Any

from jaffect.tasks.lm.model import TextModel as load

__all__ = ["load", "train"]


def train(config: Any, paths: list[Path], workdir: Path) -> Any:
    from jaffect.tasks.lm import experiment  # `generate` is spared its imports.

    return experiment.train(config, paths, workdir)
