"""Images of digits paired with spoken digits and with noise (thesis sections 5.3.4 to 5.3.6)."""

import gzip
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from jaffect.data import archives, audio, kinds, pooling
from jaffect.data.manifest import Row
from jaffect.data.paired import PARTS, Paired
from jaffect.dsp.framing import HOP, SAMPLE_RATE, WINDOW
from jaffect.errors import InputError, refuse_rows

NOISES = ("white", "structured", "none")
_KERAS = ("x_train", "y_train", "x_test", "y_test")
_IDX = ("train-images", "train-labels", "t10k-images", "t10k-labels")
_VALIDATION_IMAGES = 1 / 6
_SPARSITY, _PIXEL_MEAN, _PIXEL_DEVIATION = 0.8, 0.5, 0.12


class Images(NamedTuple):
    """`[images, height, width]` bytes, their digits, and whether each is for testing."""

    pixels: np.ndarray
    digits: np.ndarray
    test: np.ndarray


class Speech(NamedTuple):
    """Recordings, with each one's `[frames, 13]` MFCCs and its digit."""

    rows: Sequence[Row]
    cepstra: list[np.ndarray]
    digits: np.ndarray


class Pairs(NamedTuple):
    """For each row: its digit, its part, which inputs are noise, and its recording or -1."""

    data: Paired
    digits: np.ndarray
    parts: np.ndarray
    noise: np.ndarray
    recordings: np.ndarray


def _idx_files(folder: Path) -> list[Path]:
    found = [[f for f in sorted(folder.rglob(f"{name}?idx*")) if f.is_file()] for name in _IDX]
    return [files[0] for files in found] if all(found) else []


def holds_images(path: Path) -> bool:
    return path.suffix.lower() == ".npz" or (path / "mnist.npz").is_file() or bool(_idx_files(path))


def _idx(file: Path) -> np.ndarray:
    try:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rb") as stream:
            raw = stream.read()
        shape = np.frombuffer(raw, ">u4", raw[3], 4)
        return np.frombuffer(raw, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (ValueError, IndexError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{file} is cut off or is not an IDX file ({error})") from error


def read_images(path: Path) -> Images:
    """MNIST as Keras's `mnist.npz`, or a folder with that or with the four IDX files."""
    archive = path if path.suffix.lower() == ".npz" else path / "mnist.npz"
    if path.is_dir() and not archive.exists():
        arrays = dict(zip(_KERAS, map(_idx, _idx_files(path)), strict=True))
    else:
        arrays = archives.read(archive, need=_KERAS, only=_KERAS)
    train, train_digits, test, test_digits = (arrays[name] for name in _KERAS)
    train, test = (x[..., 0] if x.ndim == 4 and x.shape[3] == 1 else x for x in (train, test))
    for name, x, y in (("train", train, train_digits), ("test", test, test_digits)):
        if x.ndim != 3 or x.shape[1:] != train.shape[1:] or y.size != len(x) or not x.size:
            raise InputError(
                f"{path}: x_{name} is {x.shape} and y_{name} is {y.shape}; they must be "
                "[images, height, width] and [images]"
            )
        if x.dtype.kind not in "iuf" or not 0 <= x.min() <= x.max() <= 255:
            raise InputError(f"{path}: x_{name} must lie in 0 to 255, or in 0 to 1")
        if not np.isin(y, range(10)).all():
            raise InputError(f"{path}: y_{name} must be digits from 0 to 9")
    pixels = np.concatenate([train, test])
    if pixels.dtype != np.uint8:
        pixels = np.rint(pixels * (255 if pixels.max() <= 1 else 1)).astype(np.uint8)
    digits = np.concatenate([train_digits.ravel(), test_digits.ravel()]).astype(int)
    return Images(pixels, digits, np.arange(len(pixels)) >= len(train))


def read_speech(rows: Sequence[Row]) -> Speech:
    """Each recording's MFCCs, after its quiet ends are trimmed."""
    refuse_rows(
        [
            f"{row.where}: {row.file}: its label is {row.label!r}, not a digit from 0 to 9"
            for row in rows
            if row.label not in tuple("0123456789") and not row.problem
        ]
    )
    cepstra = list(pooling.frames(rows, kinds.get("mfcc"), strict=True))
    return Speech(rows, cepstra, np.array([int(row.label) for row in rows]))


def _white_speech(speech: Speech, like: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Noise with the durations and sample rates of real clips, which would otherwise betray it."""
    rates = {i: soundfile.info(speech.rows[i].source).samplerate for i in np.unique(like)}
    found: list[np.ndarray] = []
    for some in np.array_split(like, -(-len(like) // 1000)):
        rows = []
        for i in some:
            seconds = max(0.11, (len(speech.cepstra[i]) * HOP + WINDOW - HOP) / SAMPLE_RATE)
            samples = 0.1 * rng.standard_normal(round(seconds * rates[i]), np.float32)
            rows.append(Row("noise", audio.Samples(samples, rates[i]), "noise"))
        found += pooling.frames(rows, kinds.get("mfcc"), strict=False)
    return found


def _noise(
    kind: str, pixels: np.ndarray, speech: Speech, like: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Noise images shaped as `pixels`, and noise clips for the recordings `like`.

    Structured noise is made of those very images and recordings: the first are shifted round their
    edges by a quarter to three quarters of each side, and the frames of the second are shuffled.
    """
    if kind == "white":
        grey = rng.normal(_PIXEL_MEAN, _PIXEL_DEVIATION, pixels.shape).clip(0, 1)
        sparse = np.rint(255 * grey * (rng.uniform(size=pixels.shape) >= _SPARSITY))
        return sparse.astype(np.uint8), _white_speech(speech, like, rng)
    sides = np.array(pixels.shape[1:])
    shifts = rng.integers(sides // 4, 3 * sides // 4 + 1, (len(pixels), 2))
    shifted = [np.roll(image, shift, (0, 1)) for image, shift in zip(pixels, shifts, strict=True)]
    return np.stack(shifted), [rng.permutation(speech.cepstra[i]) for i in like]


def pair(
    images: Images, speech: Speech, spoken_parts: np.ndarray, noise: str, share: float, seed: int
) -> Pairs:
    """Pairs every image with a recording of its digit from the same part, and adds noise.

    Of a part's N images, N x `share` get a noise clip instead, and as many noise images are added,
    each with a real recording. `spoken_parts` are indices into `PARTS`.
    """
    rng = np.random.default_rng(seed)
    image_parts = 2 * images.test.astype(int)
    taught = rng.permutation(np.flatnonzero(~images.test))
    image_parts[taught[: round(_VALIDATION_IMAGES * len(taught))]] = 1
    pixels, cepstra, made = [images.pixels], list(speech.cepstra), []
    for part, name in enumerate(PARTS):
        seen, heard = np.flatnonzero(image_parts == part), np.flatnonzero(spoken_parts == part)
        if not len(seen):
            raise InputError(f"there are too few images to have any in the {name} part")
        seen, spoken = rng.permutation(seen), np.empty(len(seen), int)
        for digit in np.unique(images.digits[seen]):
            own, said = images.digits[seen] == digit, heard[speech.digits[heard] == digit]
            if not len(said):
                raise InputError(f"no {name} recording says {digit}; every part needs every digit")
            spoken[own] = np.resize(rng.permutation(said), own.sum())
        digits, count = images.digits[seen], 0 if noise == "none" else round(share * len(seen))
        if count:
            shown, like, said = (rng.choice(rows, count) for rows in (seen, heard, heard))
            pictures, clips = _noise(noise, images.pixels[shown], speech, like, rng)
            spoken[:count] = len(cepstra) + np.arange(count)
            seen = np.append(seen, sum(map(len, pixels)) + np.arange(count))
            spoken, digits = np.append(spoken, said), np.append(digits, speech.digits[said])
            pixels.append(pictures)
            cepstra += clips
        made.append((np.stack([seen, spoken], axis=1), digits, np.full(len(seen), part)))
    index, digits, parts = map(np.concatenate, zip(*made, strict=True))
    flat = np.concatenate(pixels).reshape(-1, images.pixels[0].size)
    items = {"image": flat, "speech": np.stack([pooling.middle(clip) for clip in cepstra])}
    noisy = index >= [len(images.pixels), len(speech.rows)]
    return Pairs(Paired(items, index), digits, parts, noisy, np.where(noisy, -1, index)[:, 1])
