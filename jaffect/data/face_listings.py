"""From what the user names (tables, archives, folders, arrays) to pictures and their labels."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from jaffect.data import archives, corpora, manifest, pictures, sources, tables
from jaffect.errors import InputError

_SPELLINGS = {
    "file": (*manifest.SPELLINGS["file"], "image", "image_path", "img", "photo", "video"),
    "subject": ("speaker", "subject_id", "participant", "participant_id", "person", "actor"),
    "frame": ("frame_index", "frame_number", "frame_id"),
    "domain": ("dataset", "corpus"),
    "split": manifest.SPELLINGS["split"],
}
_UNIT = re.compile(r"au_?0*(\d{1,2})(?:_(?:c|r|occ|int|intensity|presence))?(?:\.\d+)?")
_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0} | {c: i for i, c in enumerate("abcde", 1)}
_NOT_CODED = (-1, 9, 99, 999)
_ICT_DOMAINS = ["posed", "subtle", "pose_light"]


@dataclasses.dataclass(frozen=True, eq=False)
class Listing:
    """One source's pictures.

    Attributes:
      table: a row for each, with `file`, and any of `subject`, `frame`, `domain`, `split`, `fold`
        and the units.
      paths: where they are, unless they are in memory.
      pixels: the pictures that are.
      ready: whether those are crops of faces, whatever their size.
    """

    table: tables.Table
    paths: Sequence[Path] | None = None
    pixels: Any = None
    ready: bool = False

    def frames(self) -> np.ndarray:
        """[rows]: the frame that each row names, or -1."""
        if "frame" not in self.table:
            return np.full(len(self.table), -1)
        frames = self.table.numbers(["frame"], gaps=True, dtype=np.float64)[:, 0]
        wrong = (frames < 0) | (frames % 1 > 0) | (frames >= 2**31)
        self.table.refuse(wrong, "`frame` must be a whole number, counted from 0")
        return np.nan_to_num(frames, nan=-1).astype(int)


def _unit_columns(table: tables.Table) -> dict[int, str]:
    found: dict[int, str] = {}
    for column in table.columns:
        if name := _UNIT.fullmatch(column):
            if rival := found.get(int(name[1])):
                both = f"`{table.headers[rival]}` and `{table.headers[column]}`"
                raise InputError(f"{table.name}: {both} are the same action unit; keep one")
            found[int(name[1])] = column
    found |= {12: "smile"} if "smile" in table and 12 not in found else {}
    if not found:
        has = ", ".join(list(table.headers.values())[:20])
        raise InputError(f"{table.name} has no column such as `AU1` or `AU01`; it has {has}")
    return found


def _codes(table: tables.Table, column: str) -> np.ndarray:
    """[rows] from 0 to 5; NaN where the unit is not coded."""
    if not pd.api.types.is_numeric_dtype(own := table.cells[column]):
        spelled = own.str.casefold().replace({word: str(n) for word, n in _WORDS.items()})
        table = dataclasses.replace(table, cells=spelled.to_frame())
    codes = table.numbers([column], gaps=True)[:, 0]
    codes[np.isin(codes, _NOT_CODED)] = np.nan
    meaning = "must be 0 or 1, or an intensity up to 5; an empty cell or 9 is not coded"
    table.refuse((codes < 0) | (codes > 5), f"`{table.headers[column]}` {meaning}")
    return codes


def labels(table: tables.Table, present_from: int, notes: list[str]) -> dict[int, np.ndarray]:
    """For each unit's number, `[rows]` of 1 (present), 0 (absent) or -1 (not coded).

    Args:
      table: with a column for each unit.
      present_from: the least intensity that counts; with 0, the corpus's custom, or else 1.
      notes: is told how the columns were read.
    """
    columns = _unit_columns(table)
    codes = {unit: _codes(table, column) for unit, column in columns.items()}
    least = present_from or table.facts.get("present_from", 1)
    # A rare unit may never pass intensity 1, so a corpus that has intensities says so itself.
    graded = {
        u for u, own in codes.items() if (own > 1).any() or table.facts.get("present_from", 1) > 1
    }
    if graded:
        notes.append(f"{table.name}: a unit is present from intensity {least}.")
    if graded and least > 1 and (others := [f"AU{unit}" for unit in codes if unit not in graded]):
        notes.append(f"{table.name}: {', '.join(others)} never pass 1, which is read as present.")
    if columns.get(12) == "smile":
        notes.append(f"{table.name}: `smile` stands for AU12; it is not a FACS coder's label.")
    return {
        unit: np.where(np.isnan(own), -1, own >= (least if unit in graded else 0.5)).astype(np.int8)
        for unit, own in codes.items()
    }


def _archive(path: Path, labelled: bool) -> Listing:
    held = archives.names(path)
    codes = next(
        (name for name in ("intensity", "labels", "presence") if name in held), "intensity"
    )
    known = ("file", "subject", "frame", "domain", "domain_names", "split", "fold")
    arrays = archives.read(path, ("images", codes, "aus") if labelled else ("images",), known)
    images, domains = arrays.pop("images"), arrays.pop("domain_names", None)
    if images.ndim not in (3, 4) or not images.size:
        raise InputError(f"{path}: `images` must be [faces, height, width], not {images.shape}")
    if labelled:
        values, units = arrays.pop(codes), arrays.pop("aus").ravel().tolist()
        names = [f"AU{unit:g}" if isinstance(unit, int | float) else unit for unit in units]
        names = [f"AU{name}" if name.isdigit() else name for name in names]
        if len(set(names)) < len(names) or not all(_UNIT.fullmatch(n.lower()) for n in names):
            raise InputError(f"{path}: `aus` must list different units' numbers, not {units[:20]}")
        if values.shape[1:] != (len(units),) and (values.ndim, len(units)) != (1, 1):
            raise InputError(
                f"{path}: `{codes}` is {values.shape}, for {len(units)} units in `aus`"
            )
        arrays |= dict(zip(names, values.reshape(len(values), -1).T, strict=True))
    for name, array in arrays.items():
        if array.shape != (len(images),):
            raise InputError(f"{path}: `{name}` is {array.shape}, for {len(images)} images")
    if domains is not None and "domain" in arrays and arrays["domain"].dtype.kind in "iu":
        if not np.isin(arrays["domain"], np.arange(domains.size)).all():
            raise InputError(f"{path}: `domain` must index the {domains.size} `domain_names`")
        arrays["domain"] = domains.ravel()[arrays["domain"]]
    places = {"file": [f"{path.name}[{i}]" for i in range(len(images))]}
    table = tables.from_frame(pd.DataFrame(places | arrays), _SPELLINGS, name=path.name)
    if domains is not None and domains.tolist() == _ICT_DOMAINS:
        warning = (
            "These faces are synthetic (ICT-FaceKit): scores on them say nothing of real faces."
        )
        table = dataclasses.replace(table, notes=(warning,))
    return Listing(table, pixels=images, ready=True)


def _table(path: Path) -> Listing:
    table = sources.table(path, _SPELLINGS)
    return Listing(table, table.files())


def labelled(path: Path) -> Listing:
    """A manifest, an `.npz`, a known corpus, or a folder with a `labels.csv` or `faces.npz`."""
    if not hasattr(path, "frame") and path.is_dir() and not sources.corpus_name(path):
        inside = [path / name for name in ("labels.csv", "faces.npz")]
        path = next(filter(Path.is_file, inside), path)
    return _archive(path, labelled=True) if path.suffix.lower() == ".npz" else _table(path)


def _named(names: Sequence[str], **content: Any) -> Listing:
    cells = pd.DataFrame({"file": pd.Series(names, dtype=object)})
    return Listing(tables.Table("the inputs", Path(), cells, {"file": "file"}), **content)


def _folder(path: Path) -> Listing:
    files = [path / file for file in corpora.Tree(path).files]
    if found := [file for file in files if file.suffix.lower() in pictures.SUFFIXES]:
        return _named(list(map(str, found)), paths=found)
    if (path / "faces.npz").is_file():
        return _archive(path / "faces.npz", labelled=False)
    raise InputError(f"{path} holds no images or videos")


def _in_memory(item: Any, name: str) -> Listing:
    if isinstance(item, Image.Image):
        return _named([name], pixels=[item])
    if (array := np.asarray(item)).ndim < 2 or not array.size:
        raise InputError(f"{name} is not a file name or an array of pixels")
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4):
        return _named([name], pixels=[array])
    return _named([f"{name}[{i}]" for i in range(len(array))], pixels=array)


def unlabelled(given: Any) -> Iterator[Listing]:
    """A file, folder, manifest, `.npz`, array or Pillow image; or a list of them."""
    single = isinstance(given, str | os.PathLike | pd.DataFrame) or not isinstance(given, Iterable)
    if not single and hasattr(given, "__array__"):
        single = np.asarray(given).dtype.kind not in "OUT"  # Else it lists file names.
    loose: list[str] = []
    for i, item in enumerate([given] if single else given):
        if not isinstance(item, str | os.PathLike | pd.DataFrame):
            listing = _in_memory(item, f"array {i}")
        elif sources.is_table(path := sources.paths([item])[0]) or hasattr(path, "subset"):
            listing = _table(path)
        elif os.path.isdir(path):
            listing = _folder(path)
        elif path.suffix.lower() == ".npz":
            listing = _archive(path, labelled=False)
        else:
            loose.append(os.fspath(item))
            continue
        yield from _loose(loose)
        loose = []
        yield listing
    yield from _loose(loose)


def _loose(names: list[str]) -> list[Listing]:
    return [_named(names, paths=[Path(name).expanduser() for name in names])] if names else []
