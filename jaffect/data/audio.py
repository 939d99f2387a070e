"""Sound files and arrays, streamed as 16 kHz mono float32."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from jaffect.dsp.framing import SAMPLE_RATE
from jaffect.errors import BadRecording

SUFFIXES = frozenset(
    {".aif", ".aiff", ".au", ".caf", ".flac", ".mp3", ".nist", ".oga", ".ogg", ".opus", ".sph"}
    | {".rf64", ".w64", ".wav", ".wave"}
)
# Listed with the rest, so that such files in a folder get a reason and are not passed over.
UNREADABLE_SUFFIXES = frozenset({".aac", ".amr", ".m4a", ".mp4", ".webm", ".wma"})
LOWEST_RATE, HIGHEST_RATE = 4_000, 768_000
LONGEST_HOURS = 24
_BLOCK = 1 << 18
_MOST_ARRAY_CHANNELS = 8
_END_TOLERANCE_SECONDS = 0.1
_UNKNOWN_LENGTH = 1 << 62
_EXPLANATIONS = {
    b"embedded-shorten": "SPHERE compressed with shorten; convert it with `sph2pipe -f wav`",
    b"git-lfs": "a Git LFS pointer; fetch the sound with `git lfs pull`",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Samples:
    """Sound in memory: `[samples]`, `[samples, channels]` or `[channels, samples]`."""

    array: np.ndarray
    rate: float


class FirstChannel(type(Path())):  # type: ignore[misc]
    """A file whose other channels hold no speech, but such signals as an electroglottograph's."""


Source = Path | Samples


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after every read, which makes the MP3 decoder click.
        return False


def _span(frames: int, rate: float, start: float | None, end: float | None) -> tuple[int, int]:
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise BadRecording(f"sample rate: {rate:g} Hz is not in {LOWEST_RATE} to {HIGHEST_RATE}")
    seconds = frames / rate
    if (start or 0) > seconds or (end or 0) > seconds + _END_TOLERANCE_SECONDS:
        raise BadRecording(f"outside the recording: it lasts {seconds:.2f} s (times are seconds)")
    first = round((start or 0) * rate)
    last = frames if end is None else min(frames, round(end * rate))
    if LONGEST_HOURS * 3600 * rate < last - first < _UNKNOWN_LENGTH:
        raise BadRecording(f"too long: over {LONGEST_HOURS} hours; give start and end times")
    return first, last


def _array_blocks(sound: Samples, start: float | None, end: float | None) -> Iterator[np.ndarray]:
    array = sound.array[:, None] if sound.array.ndim == 1 else sound.array
    if array.ndim != 2 or min(array.shape) > _MOST_ARRAY_CHANNELS:
        raise BadRecording(f"not one recording: its shape is {array.shape}; pass clips as a list")
    array = array.T if 0 < array.shape[0] < array.shape[1] else array
    if array.dtype.kind == "f":
        middle, full_scale = 0, 1.0
    elif array.dtype.kind in "iu" and array.itemsize <= 4:
        full_scale = 2.0 ** (8 * array.itemsize - 1)
        middle = int(full_scale) if array.dtype.kind == "u" else 0
    else:
        raise BadRecording(f"sample type: {array.dtype} has no full scale; use int16 or float32")
    first, last = _span(len(array), sound.rate, start, end)
    for at in range(first, last, _BLOCK):
        yield (array[at : min(last, at + _BLOCK)].astype(np.float32) - middle) / full_scale


def _is_cut_off(file: _Stream) -> bool:
    """libsndfile reads what is left of such a file without complaint."""
    log = file.extra_info
    if file.format == "NIST":
        with open(file.name, "rb") as raw:
            count = re.search(rb"sample_count -i (\d+)", raw.read(1024))
        return bool(count and int(count[1]) > file.frames * file.channels)
    chunk = {"W64": "riff", "RF64": "Riff size", "AU": "Data Size"}.get(file.format, "data|SSND")
    if sizes := re.search(rf"^\s*(?:{chunk}) +: (\d+) \(should be (\d+)\)", log, re.M):
        # Programs that write to a pipe leave a size near 2 or 4 GB, which is no damage.
        return int(sizes[2]) + 8 < int(sizes[1]) < 0x7F000000
    return "lacks an end-of-stream bit" in log and "Junk after the last page" in log


def _is_estimate(file: _Stream) -> bool:
    """Whether an MP3 lacks the first frame in which encoders state its length."""
    with open(file.name, "rb") as raw:
        tag = raw.read(10)
        size = sum(byte << 7 * i for i, byte in enumerate(reversed(tag[6:])))
        raw.seek(10 + size if tag.startswith(b"ID3") else 0)
        return not re.search(rb"Xing|Info", raw.read(64))


def _file_blocks(file: _Stream, start: float | None, end: float | None) -> Iterator[np.ndarray]:
    if _is_cut_off(file):
        raise BadRecording(f"corrupt: cut off after {file.frames / file.samplerate:.2f} s")
    at, last = _span(file.frames, file.samplerate, start, end)
    if at:
        file.seek(at)
    while at < last:
        block = file.read(min(_BLOCK, last - at), dtype="float32", always_2d=True)
        if not len(block):
            near = last - at < _END_TOLERANCE_SECONDS * file.samplerate
            if last >= _UNKNOWN_LENGTH or (file.format == "MP3" and (near or _is_estimate(file))):
                return
            raise BadRecording(f"corrupt: cut off after {at / file.samplerate:.2f} s")
        at += len(block)
        yield block


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[_Stream]:
    if not path.is_file():
        raise BadRecording("missing: the file does not exist")
    if path.suffix.lower() in UNREADABLE_SUFFIXES:
        raise BadRecording(f"unsupported format: convert {path.suffix} to WAV or FLAC first")
    try:
        with _Stream(path) as file:
            yield file
    except soundfile.LibsndfileError as error:
        with path.open("rb") as raw:
            start = raw.read(1024)
        for sign, reason in _EXPLANATIONS.items():
            if sign in start:
                raise BadRecording(f"unsupported format: {reason}") from error
        raise BadRecording(f"corrupt or unsupported: {error.error_string}") from error
    except TypeError as error:  # soundfile's answer to a `.raw` name.
        raise BadRecording("unsupported format: raw samples have no header") from error


def blocks(
    source: Source, start: float | None = None, end: float | None = None
) -> Iterator[np.ndarray]:
    """Streams `source` between two times in seconds. Channels are averaged.

    Raises:
      BadRecording: with the reason.
    """
    with contextlib.ExitStack() as stack:
        if isinstance(source, Samples):
            rate, raw = source.rate, _array_blocks(source, start, end)
        else:
            file = stack.enter_context(_opened(source))
            rate, raw = file.samplerate, _file_blocks(file, start, end)
        resampler = None
        for block in raw:
            channels = 1 if isinstance(source, FirstChannel) else block.shape[1]
            mono = block[:, 0] if channels == 1 else block @ np.full(channels, 1 / channels, "f")
            if not np.isfinite(mono).all():
                raise BadRecording("not finite: the sound has NaN or infinite samples")
            if rate != SAMPLE_RATE:
                resampler = resampler or soxr.ResampleStream(rate, SAMPLE_RATE, 1)
                mono = resampler.resample_chunk(mono)
            yield mono
        if resampler:
            yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def pieces(stream: Iterator[np.ndarray], size: int, overlap: int = 0) -> Iterator[np.ndarray]:
    """Recuts a stream so that piece k starts at sample `k * size` and runs `overlap` into the next.

    There is always at least one piece. The last takes in a remainder of under half a piece or
    half a second, whichever is less.
    """
    enough = size + max(overlap, min(size, SAMPLE_RATE) // 2)
    waiting, count = [np.zeros(0, np.float32)], 0
    for block in stream:
        waiting.append(block)
        count += len(block)
        if count >= enough:
            rest = np.concatenate(waiting)
            while len(rest) >= enough:
                yield rest[: size + overlap]
                rest = rest[size:]
            waiting, count = [rest], len(rest)
    yield np.concatenate(waiting)


def read(source: Source, start: float | None = None, end: float | None = None) -> np.ndarray:
    """All of `blocks` in one array."""
    return np.concatenate([np.zeros(0, np.float32), *blocks(source, start, end)])


def stretches(source: Source, times: np.ndarray, channel: int | None = None) -> list[np.ndarray]:
    """`read` for each of `[stretches, 2]` times, decoding once.

    Each is cut before it is resampled, so no sample outside it has any bearing on it. `channel`
    picks one of a file's channels, if it has several.
    """
    first, last = times.min(), times.max()
    with contextlib.ExitStack() as stack:
        if isinstance(source, Samples):
            rate, raw = source.rate, list(_array_blocks(source, first, last))
        else:
            file = stack.enter_context(_opened(source))
            rate, raw = file.samplerate, list(_file_blocks(file, first, last))
    sound = np.concatenate(raw) if raw else np.zeros((0, 1), np.float32)
    mono = sound.mean(axis=1) if channel is None or channel >= sound.shape[1] else sound[:, channel]
    places = np.rint(times * rate).astype(int) - round(first * rate)
    return [read(Samples(mono[start:end], rate)) for start, end in places]
