"""Listed pictures as crops of faces. The crops are on disk, so a corpus need not fit in memory."""

import dataclasses
import functools
import hashlib
import itertools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from jaffect import processor
from jaffect.data import cache, face_finder, face_listings, manifest, pictures, sharing
from jaffect.data.face_listings import Listing
from jaffect.data.kinds import Kind
from jaffect.data.pictures import BadPicture
from jaffect.errors import InputError, refuse_rows

PLACE = ["face", "x", "y", "width", "height", "rotation"]
_CACHED = Kind("faces", (), list, version=1)  # Raise it when decoding or detection changes.
_MOST_THREADS, _CHUNK, _MOST_LISTED = 8, 2048, 20
_RIVAL = 0.6  # A second face this wide, next to the largest, could be the one that was coded.
_FACELESS = ("no face", "several faces", "no such frame")
_MOST_FACELESS = 0.5


class Cropping(NamedTuple):
    """The crops' side; and the longest side of a picture that is taken to be a crop already."""

    side: int
    ready_up_to: int


@dataclasses.dataclass(frozen=True, eq=False)
class Faces:
    """A row for each face, or for each picture in which there is none.

    Attributes:
      table: `file`, `frame`, `status`, `PLACE`, and the listing's `subject`, `domain`, `split` and
        `fold`. `source` is the listing's number, `row` the row in it, `crop` a place in `store`.
      store: [crops, side, side] of 8 bits.
    """

    table: pd.DataFrame
    store: np.ndarray

    @functools.cached_property
    def _places(self) -> np.ndarray:
        return self.table["crop"].to_numpy()

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.store[self._places[rows]]

    def text(self, column: str) -> np.ndarray:
        return self.table[column].to_numpy(object)

    @property
    def found(self) -> np.ndarray:
        return self.text("status") == "ok"

    def digests(self) -> np.ndarray:
        """[rows] of 64 bits, which tell a crop from any other."""
        hashes = b"".join(hashlib.blake2b(crop, digest_size=8).digest() for crop in self.store)
        return np.frombuffer(hashes, "<u8")[self.table["crop"]]


class _Scan(NamedTuple):
    """A row for each face of some frames: `[frame, *PLACE]`, its status, and its crop."""

    numbers: np.ndarray
    statuses: np.ndarray
    crops: np.ndarray


def _faces_in(picture: Any, cropping: Cropping, sitter: bool) -> list[face_finder.Face]:
    faces = face_finder.find(pictures.grey(picture), *cropping, sitter)
    if sitter and len(faces) > 1 and faces[1].box[2] > _RIVAL * faces[0].box[2]:
        raise BadPicture(f"several faces: the labels could be of any of {len(faces)}")
    return faces[:1] if sitter else faces


def _scan(frames: Iterable[tuple[int, Any]], cropping: Cropping, sitter: bool) -> _Scan:
    """If the frames break off, the last row says why, and has -1 for its frame."""
    blank, rows = np.zeros((cropping.side,) * 2, np.uint8), list[tuple]()
    try:
        for frame, picture in frames:
            try:
                faces = enumerate(_faces_in(picture, cropping, sitter), 1)
                rows += [((frame, i, *f.box, f.rotation), "ok", f.crop) for i, f in faces]
            except BadPicture as error:
                rows.append(((frame, *[0] * len(PLACE)), str(error), blank))
    except BadPicture as error:
        rows.append(((-1, *[0] * len(PLACE)), str(error), blank))
    numbers, statuses, crops = zip(*rows, strict=True)
    return _Scan(np.array(numbers, np.int32), np.array(statuses), np.stack(crops))


def _to_the_end(path: Path, wanted: set[int] | None, bar: tqdm) -> Iterator[tuple[int, np.ndarray]]:
    frame = -1
    for frame, picture in pictures.frames(path, wanted):
        yield frame, picture
        bar.update()
    if wanted and frame < max(wanted):
        raise BadPicture("no such frame: the video ends before it (frames count from 0)")


def _cached(scan: Callable[[], _Scan], *identity: object) -> _Scan:
    key = hashlib.sha256(repr(identity).encode()).hexdigest()[:24]
    if kept := cache.load(_CACHED, key):
        return _Scan(*kept)
    found = scan()
    if found.numbers[:, 1:4].tolist() != [[1, 0, 0]]:  # A ready crop is as quick to read again.
        cache.store(_CACHED, key, found)
    return found


def _gathered(scans: Iterable[sharing.Found], store: IO[bytes]) -> pd.DataFrame:
    """Moves the crops to `store`. `part` is each row's scan."""
    parts, numbers, statuses, start = [], [], list[str](), store.tell()
    for part, _, (own_numbers, own_statuses, crops) in scans:
        store.write(crops.tobytes())
        parts += [part] * len(crops)
        numbers.append(own_numbers)
        statuses += own_statuses.tolist()
    table = pd.DataFrame(np.concatenate(numbers), columns=["frame", *PLACE])
    return table.assign(status=statuses, part=parts, crop=table.index + start // crops[0].size)


def _from_files(
    listing: Listing, cropping: Cropping, sitter: bool, store: IO[bytes]
) -> pd.DataFrame:
    parts, paths = pd.factorize(np.array(listing.paths, object))
    named, video = listing.frames(), np.array([*map(pictures.is_video, paths)])[parts]
    if sitter:
        listing.table.refuse(video & (named < 0), "its file is a video, so it needs a `frame`")
    asked = pd.DataFrame({"part": parts, "frame": np.where(video, named, -1)})
    asked = asked.reset_index(names="row")
    wanted: list[set[int] | None] = [None] * len(paths)
    for part, frames in asked[video].groupby("part")["frame"]:
        wanted[part] = None if frames.min() < 0 else set(frames.tolist())
    digests = cache.digests([manifest.Row("", path, "") for path in paths]) if sitter else None

    bar = tqdm(desc="faces", unit="frame", leave=False, delay=2, disable=None)

    def scan(part: int) -> _Scan:
        work = functools.partial(
            _scan, _to_the_end(paths[part], wanted[part], bar), cropping, sitter
        )
        if digests and digests[part]:
            return _cached(work, digests[part], cropping, sorted(wanted[part] or ()))
        return work()

    def scans(parts: range) -> Iterator[sharing.Found]:
        with bar, futures.ThreadPoolExecutor(min(_MOST_THREADS, processor.cores())) as pool:
            for chunk in (parts[at : at + _CHUNK] for at in range(0, len(parts), _CHUNK)):
                yield from zip(chunk, itertools.repeat(""), map(list, pool.map(scan, chunk)))

    shared = sharing.over_hosts(len(paths), scans) if sitter else scans(range(len(paths)))
    found = _gathered(shared, store)

    whole, single = asked[asked["frame"] < 0].drop(columns="frame"), asked[asked["frame"] >= 0]
    whole, reached = whole.merge(found, on="part"), single.merge(found, on=["part", "frame"])
    ends = found[found["frame"] < 0].drop(columns="frame")
    beyond = single[~single["row"].isin(reached["row"])]
    beyond = beyond.merge(ends, on="part")
    # A photograph's `frame` is whatever its table says.
    alone = ~video[whole["row"]] & (whole.groupby("row")["frame"].transform("nunique") == 1)
    whole.loc[alone, "frame"] = named[whole["row"][alone]].astype(np.int32)
    return pd.concat([whole, reached, beyond]).sort_values(["row", "crop"])


def _from_memory(
    listing: Listing, cropping: Cropping, sitter: bool, store: IO[bytes]
) -> pd.DataFrame:
    cropping = cropping._replace(ready_up_to=pictures.LONGEST_SIDE) if listing.ready else cropping
    scans = (
        _scan(enumerate(listing.pixels[first : first + _CHUNK], first), cropping, sitter)
        for first in range(0, len(listing.pixels), _CHUNK)
    )
    found = _gathered(((0, "", list(own)) for own in scans), store)
    return found.assign(row=found["frame"], frame=listing.frames()[found["frame"]])


def _described(listing: Listing, found: pd.DataFrame) -> pd.DataFrame:
    table, rows = listing.table, found["row"].to_numpy()
    texts = {name: table.text(name)[rows] for name in ("file", "subject", "domain", "fold")}
    texts["split"] = table.splits()[rows]
    empty = found["status"].where(texts["file"] != "", "missing: the `file` cell is empty")
    columns = {name: pd.Series(text, found.index, object) for name, text in texts.items()}
    return found.drop(columns="part").assign(status=empty, **columns)


def crop(listings: Iterable[Listing], cropping: Cropping, sitter: bool = False) -> Faces:
    """Every face in the listings, in order.

    Args:
      sitter: the pictures have labels, so each gives only its largest face; and since they will be
        read again, what was found is kept in the cache. Hosts share the work.
    """
    with tempfile.TemporaryFile() as store:
        parts = []
        for source, listing in enumerate(listings):
            read = _from_memory if listing.paths is None else _from_files
            found = read(listing, cropping, sitter, store).reset_index(drop=True)
            parts.append(_described(listing, found).assign(source=source))
        if not parts:
            raise InputError("no pictures were given")
        store.flush()
        crops = np.memmap(store, np.uint8, "r").reshape(-1, cropping.side, cropping.side)
    table = pd.concat(parts, ignore_index=True)
    table["subject"] = pd.Series(manifest.unify(table["subject"]), dtype=object)
    return Faces(table, np.asarray(crops))


class Coded(NamedTuple):
    """Faces with labels: `[rows, units]` of 1 (present), 0 (absent) or -1 (not coded)."""

    faces: Faces
    units: list[int]
    labels: np.ndarray
    notes: list[str]


def _refuse_unusable(faces: Faces, listings: Sequence[Listing]) -> None:
    """A picture in which no face is found stays, as a miss. One that cannot be read does not."""
    lacking = faces.table["status"].str.startswith(_FACELESS).to_numpy(bool)
    repeated = faces.table.duplicated(["source", "row"]).to_numpy()
    bad = faces.table.assign(
        status=faces.table["status"].where(~repeated, "it has several frames; save them apart")
    )[~faces.found & ~lacking | repeated].drop_duplicates(["source", "row"])
    problems = [
        f"{listings[row.source].table.where(row.row)}: {row.file}: {row.status}"
        + " (paths are relative to the manifest)" * row.status.startswith("missing: there")
        for row in bad.head(_MOST_LISTED).itertuples()
    ]
    if len(bad) > _MOST_LISTED:
        raise InputError("\n  ".join([f"{len(bad)} rows cannot be used; the first:", *problems]))
    refuse_rows(problems)
    if lacking.mean() > _MOST_FACELESS:
        first = faces.table[lacking].iloc[0]
        raise InputError(
            f"{lacking.sum()} of {len(faces)} pictures give no face "
            f"({first.file}: {first.status}). If they are crops already, train with "
            "--config.faces.ready_up_to=THEIR_SIDE"
        )


def coded(paths: Sequence[Path], cropping: Cropping, present_from: int) -> Coded:
    """The labelled faces of all `paths`. Of several, each is a domain, unless it names its own."""
    listings = [face_listings.labelled(path) for path in paths]
    notes = [note for listing in listings for note in listing.table.notes]
    columns = [face_listings.labels(listing.table, present_from, notes) for listing in listings]
    faces = crop(listings, cropping, sitter=True)
    _refuse_unusable(faces, listings)
    units, table = sorted(set().union(*columns)), faces.table
    labels = np.full((len(faces), len(units)), -1, np.int8)
    names = [
        one.table.corpus or Path(os.path.abspath(p)).stem
        for one, p in zip(listings, paths, strict=True)
    ]
    for source, (own, name) in enumerate(zip(columns, names, strict=True)):
        rows = (table["source"] == source).to_numpy()
        for unit, values in own.items():
            labels[rows, units.index(unit)] = values
        if len(paths) > 1:
            name = f"{name} {source + 1}" if names.count(name) > 1 else name
            table.loc[rows & (table["domain"] == ""), "domain"] = name
    if (beyond := table["status"].str.startswith("no such frame").to_numpy(bool)).any():
        labels[beyond], first = -1, table[beyond].iloc[0]
        notes.append(
            f"Left out {beyond.sum()} rows whose video ends before their frame (the first is "
            f"frame {first.frame} of {first.file}; frames count from 0)."
        )
    return Coded(faces, units, labels, list(dict.fromkeys(notes)))
