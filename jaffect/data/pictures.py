"""Photographs, videos and arrays of pixels, as upright grey frames of 8 bits."""

import contextlib
import itertools
import math
import os
import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from jaffect.errors import InputError

MOST_PIXELS, LONGEST_SIDE, MOST_FRAMES = 80_000_000, 16_384, 250_000
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF", "JPEG2000")
_IMAGES = ".jpg .jpeg .jpe .jfif .mpo .png .bmp .tif .tiff .webp .gif .pgm .ppm .pnm .avif .jp2"
_VIDEOS = ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .wmv .flv .mts .3gp .ogv"
_UNREADABLE = ".heic .heif .dng .cr2 .cr3 .nef .arw .jxl"
SUFFIXES = frozenset(f"{_IMAGES} {_VIDEOS} {_UNREADABLE}".split())
# What Pillow's decoders raise for damaged bytes.
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, TypeError, IndexError, struct.error)
_TOO_LARGE = f"the limits are {MOST_PIXELS // 10**6} megapixels and {LONGEST_SIDE:,} pixels a side"


class BadPicture(InputError):
    """One picture, or the rest of a video, cannot be used. The message is its `status`."""


def opencv() -> Any:
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # A row's status says what went wrong.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
    try:
        import cv2
    except ImportError as error:
        raise InputError(
            f"finding faces and reading video need OpenCV: pip install 'jaffect[faces]' ({error})"
        ) from error
    return cv2


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEOS.split()


def _check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS or max(width, height) > LONGEST_SIDE:
        raise BadPicture(f"too large: {width} x {height} pixels; {_TOO_LARGE}")


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Integers have as many bits as they use, since cameras put 10 or 12 in a file of 16."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind not in "fiub" or not np.isfinite(pixels).all():
        raise BadPicture("unreadable: its pixels are not all finite numbers")
    low, high = min(0.0, float(pixels.min())), float(pixels.max())
    if low < 0:  # Standardised pixels, whose scale is unknown.
        span = (high - low) or 1.0
    elif pixels.dtype.kind in "fb" and high < 2:
        span = max(1.0, high)
    else:
        span = 2.0 ** max(8, int(high).bit_length()) - 1
    return np.rint((pixels.astype(np.float32) - low) * (255 / span)).astype(np.uint8)


def grey(picture: Image.Image | np.ndarray) -> np.ndarray:
    """`[height, width]` from a Pillow image, or from grey, RGB or RGBA pixels."""
    if isinstance(picture, np.ndarray):
        if not picture.size or picture.ndim < 2 or picture.shape[2:] not in ((), (1,), (3,), (4,)):
            raise BadPicture(f"unreadable: {picture.shape} is not [height, width, 1, 3 or 4]")
        _check_size(picture.shape[1], picture.shape[0])
        pixels = _eight_bits(picture[..., 0] if picture.shape[2:] == (1,) else picture)
        return pixels if pixels.ndim == 2 else grey(Image.fromarray(pixels))
    _check_size(*picture.size)
    image = ImageOps.exif_transpose(picture)
    if image.mode[0] in "IF":  # Pillow's own conversion would clip these at 255.
        return _eight_bits(np.asarray(image))
    if image.has_transparency_data:
        both = image.convert("RGBA").convert("LA")
        image = Image.new("L", image.size, 128)
        image.paste(both.getchannel("L"), mask=both.getchannel("A"))
    return np.asarray(image.getchannel("L") if image.mode == "LAB" else image.convert("L"))


@contextlib.contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except BadPicture:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise BadPicture(f"too large: {_TOO_LARGE}") from None
    except Image.UnidentifiedImageError:
        kind = f"{path.suffix} is not read" if path.suffix.lower() in _UNREADABLE.split() else ""
        why = kind or "not an image of a known kind, or its header is damaged"
        raise BadPicture(f"unreadable: {why}; save it as JPEG or PNG") from None
    except _DAMAGE as error:
        why = "truncated" if "truncated" in str(error).lower() else "unreadable"
        raise BadPicture(f"{why}: {error}") from error


def _image_frames(path: Path) -> Iterator[np.ndarray]:
    with _decoding(path), Image.open(path, formats=_FORMATS) as image:
        _check_size(*image.size)
        # A phone's JPEG may carry a preview or a depth map as further frames.
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        if count * math.prod(image.size) > 100 * MOST_PIXELS:
            raise BadPicture(f"too large: {count} frames of {image.size}; save it as a video")
        for i in range(count):
            image.seek(i)
            yield grey(image)


def _video_frames(path: Path, wanted: Collection[int] | None) -> Iterator[tuple[int, np.ndarray]]:
    cv2 = opencv()
    video = cv2.VideoCapture(os.fspath(path.absolute()), cv2.CAP_FFMPEG)
    try:
        if not video.isOpened():
            raise BadPicture("unreadable: not a video of a known kind, or truncated or damaged")
        video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        _check_size(
            *(int(video.get(n)) for n in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        )
        promised, rate = video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS) or 25
        last, count, seconds = math.inf if wanted is None else max(wanted), 0, 0.0
        if min(promised, last) > MOST_FRAMES:
            raise BadPicture(f"too large: the limit is {MOST_FRAMES:,} frames; cut it into parts")
        while count <= last and video.grab():
            seconds = max(seconds, video.get(cv2.CAP_PROP_POS_MSEC) / 1000)
            if wanted is None or count in wanted:
                decoded, frame = video.retrieve()
                if not decoded:
                    raise BadPicture(f"unreadable: frame {count} is damaged")
                yield count, cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
            count += 1
        # Some containers state only a duration, in which the frame rate may vary.
        if count <= last and max(count / rate, seconds) < promised / rate - 0.5:
            raise BadPicture(f"truncated: the video ends after {count} of {promised:.0f} frames")
        if not count:
            raise BadPicture("unreadable: none of the video's frames could be decoded")
    finally:
        video.release()


def frames(path: Path, wanted: Collection[int] | None = None) -> Iterator[tuple[int, np.ndarray]]:
    """A file's frames one at a time, each with its number from 0; of a video, only the `wanted`.

    Raises:
      BadPicture: in the place of the first frame that cannot be read.
    """
    if not os.path.isfile(path):
        raise BadPicture("missing: there is no such file")
    if not path.stat().st_size:
        raise BadPicture("unreadable: the file is empty")
    yield from (
        _video_frames(path, wanted)
        if is_video(path)
        else zip(itertools.count(), _image_frames(path))
    )
