"""A whole experiment that needs no download."""

from pathlib import Path

from jaffect.data import synthetic
from jaffect.storage import PathLike
from jaffect.tasks import api
from jaffect.tasks.workdir import Result

_NOTE = (
    "This speech is synthetic: invented voices from a source-filter synthesiser. "
    "The score shows that jaffect works, and says nothing about real emotion."
)


def demo(workdir: PathLike = "jaffect-demo") -> Result:
    """Synthesises a small corpus into `workdir`, and trains `ser_blstm` on it there."""
    folder = Path(workdir).expanduser() / "synthetic-speech"
    if not (folder / "manifest.csv").exists():
        synthetic.write_corpus(folder)
    overrides = {"note": _NOTE, "train.epochs": 20, "pretrain.epochs": 1}
    return api.train("ser_blstm", folder / "manifest.csv", workdir, quick=True, overrides=overrides)
