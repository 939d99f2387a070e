"""TensorFlow Datasets, written to the cache in the forms that the other readers take."""

import csv
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import soundfile

from jaffect import storage
from jaffect.data import emotions, pipeline, tables
from jaffect.errors import InputError

_log = logging.getLogger(__name__)

PREFIX = "tfds:"
_INVENTORY = ".sizes.json"


def _examples(builder: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    for split in sorted(builder.info.splits):
        for example in builder.as_dataset(split=split, shuffle_files=False).as_numpy_iterator():
            yield split, example


def _write_sound(path: Path, example: dict[str, Any], builder: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    samples, rate = example["audio"].astype(np.int16), builder.info.features["audio"].sample_rate
    with path.open("wb") as file:
        soundfile.write(file, samples, rate)


def _images(builder: Any, folder: Path) -> None:
    arrays: dict[str, list] = {}
    for split, example in _examples(builder):
        arrays.setdefault(f"x_{split}", []).append(example["image"][..., 0])
        arrays.setdefault(f"y_{split}", []).append(np.uint8(example["label"]))
    storage.write_arrays(folder / "mnist.npz", ((k, np.stack(v)) for k, v in arrays.items()))


def _digits(builder: Any, folder: Path) -> None:
    for _, example in _examples(builder):
        name = Path(example["audio/filename"].decode()).name
        _write_sound(folder / "recordings" / name, example, builder)


def _emotions(builder: Any, folder: Path) -> None:
    rows, names = [], builder.info.features["label"].names
    for i, (split, example) in enumerate(_examples(builder)):
        if example["audio"].any():  # One of CREMA-D's clips is silent.
            _write_sound(folder / (file := f"{split}/{i:05}.wav"), example, builder)
            label, speaker = emotions.usual(names[example["label"]]), example["speaker_id"].decode()
            rows.append({"file": file, "speaker": speaker, "label": label, "split": split})
        else:
            _log.warning("Left out %s's example %d, which is silent", builder.name, i)
    tables.write(folder / "tfds_manifest.csv", pd.DataFrame(rows))


def _comments(builder: Any, folder: Path) -> None:
    names = sorted(set(builder.info.features) - {"comment_text"})
    storage.write_text(folder / "emotions.txt", "\n".join(names))
    parts: dict[str, list] = {}
    for i, (split, example) in enumerate(_examples(builder)):
        ids = ",".join(str(number) for number, name in enumerate(names) if example[name])
        parts.setdefault(split, []).append((example["comment_text"].decode(), ids, i))
    for split, rows in parts.items():
        path = folder / f"{split.replace('validation', 'dev')}.tsv"
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="\t").writerows(rows)


_WRITERS: dict[str, Callable[[Any, Path], None]] = {
    "crema_d": _emotions,
    "goemotions": _comments,
    "mnist": _images,
    "savee": _emotions,
    "spoken_digit": _digits,
}


def _sizes(folder: Path) -> dict[str, int]:
    files = (file for file in folder.rglob("[!.]*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}


def _is_whole(folder: Path) -> bool:
    try:
        return storage.read_json(folder / _INVENTORY) == _sizes(folder)
    except (OSError, ValueError):
        return False


def _prepared(name: str) -> Any:
    pipeline.tensorflow()
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    # Some releases ask a cloud bucket about every data set, and hang where it cannot be reached.
    with mock.patch.object(gcs_utils, "_is_gcs_disabled", True):
        builder = tfds.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR"))
        try:
            builder.download_and_prepare()
        except Exception as error:  # A download, a checksum and a manual step each fail their way.
            raise InputError(f"TensorFlow Datasets could not prepare {name}: {error}") from error
    return builder


def folder(source: str) -> Path:
    """The folder that holds `tfds:NAME`. It is fetched and written on first use."""
    if (name := source.removeprefix(PREFIX)) not in _WRITERS:
        raise InputError(f"{source} is not known; {PREFIX} takes {', '.join(_WRITERS)}")
    if not _is_whole(found := storage.cache_folder("tfds") / name):
        builder = _prepared(name)
        _log.info("Writing %s to %s", source, found)
        with storage.atomic(found) as draft:
            draft.mkdir()
            _WRITERS[name](builder, draft)
            storage.write_json(draft / _INVENTORY, _sizes(draft))
    return found
