"""Finds a pretrained model's files: in a folder, on this machine, or on the Hugging Face hub."""

import logging
import re
from pathlib import Path

from jaffect import storage
from jaffect.errors import InputError

_log = logging.getLogger(__name__)

CONFIG, WEIGHTS = _FILES = ("config.json", "model.safetensors")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def _missing(folder: Path) -> list[str]:
    return [file for file in _FILES if not (folder / file).is_file()]


def _by_hand(name: str) -> Path:
    """Where a user without a connection puts a model."""
    return storage.cache_folder("models") / Path(name).name


def resolve(model: str) -> str:
    """A hub name as it is, and a folder as an absolute path, which works from anywhere."""
    path = Path(model).expanduser()
    return model if _HUB_NAME.fullmatch(model) and not path.is_dir() else str(path.absolute())


def _from_hub(name: str, example: str) -> Path:
    from huggingface_hub import hf_hub_download

    def fetch(local: bool) -> Path:
        paths = [hf_hub_download(name, file, local_files_only=local) for file in _FILES]
        return Path(paths[0]).parent

    try:
        try:
            if not _missing(folder := fetch(local=True)):
                return folder
        except OSError:
            _log.info("Downloading %s from huggingface.co", name)
        return fetch(local=False)
    except Exception as error:  # Its HTTP library's errors share no base with its own.
        links = "".join(f"\n  https://huggingface.co/{name}/resolve/main/{file}" for file in _FILES)
        raise InputError(
            f"{name} is not a folder here, and could not be downloaded ({type(error).__name__}). "
            f"Check the name; one that exists is {example}. Without a connection, fetch{links}\n"
            f"on another machine and put both in {_by_hand(name)}"
        ) from error


def folder(model: str, example: str) -> Path:
    """The folder with `CONFIG` and `WEIGHTS`. The network is used only if there is none yet.

    Args:
      model: from `resolve`.
      example: a name on the hub, for messages.
    """
    path = Path(model)
    if path.is_absolute() and not _missing(path):
        return path
    if not _missing(_by_hand(model)):
        return _by_hand(model)
    if not path.is_absolute():
        return _from_hub(model, example)
    problem = f"has no {' or '.join(_missing(path))}" if path.is_dir() else "is not a folder"
    raise InputError(
        f"{path} {problem}. Give a name such as {example}, or put the model's {CONFIG} and "
        f"{WEIGHTS} (as at https://huggingface.co/{example}) in {path} or in {_by_hand(model)}"
    )
