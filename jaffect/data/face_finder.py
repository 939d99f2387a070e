"""Finds frontal faces with OpenCV's Haar cascade, and cuts them out as small squares."""

import math
import os
import threading
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from jaffect.data import pictures
from jaffect.data.pictures import BadPicture
from jaffect.errors import InputError

_CASCADE = "haarcascade_frontalface_alt2.xml"
_SEARCHED_SIDE = 480  # The shorter side is reduced to this. The next two are in those pixels.
_SMALLEST, _SMALLEST_SITTER = 30, 80
_SMALLEST_READY = 20
# How many of the cascade's windows must agree on a face; and how many end the search.
_LEAST_VOTES, _ENOUGH_VOTES = 10, 15
# (degrees, margin): as it is; a face that fills the picture; a tilted head; a lost orientation tag.
_VIEWS = ((0, 0.0), (0, 0.15), (20, 0.0), (-20, 0.0), (90, 0.0), (-90, 0.0), (180, 0.0))

_thread = threading.local()  # A cascade keeps its working buffers, so threads cannot share one.


class Face(NamedTuple):
    """A crop, its box (x, y, width, height), and how many degrees clockwise the face leant."""

    crop: np.ndarray
    box: tuple[int, int, int, int]
    rotation: int


class _Sighting(NamedTuple):
    votes: int
    centre: np.ndarray
    size: float
    degrees: int


def _cascade() -> Any:
    if not hasattr(_thread, "cascade"):
        cv2 = pictures.opencv()
        path = os.path.join(getattr(getattr(cv2, "data", None), "haarcascades", ""), _CASCADE)
        if not hasattr(cv2, "CascadeClassifier") or not os.path.isfile(path):
            raise InputError(
                f"OpenCV {cv2.__version__} has no Haar cascades: pip install 'jaffect[faces]'"
            )
        _thread.cascade = cv2.CascadeClassifier(path)
    return _thread.cascade


def _resized(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if picture.shape[::-1] == size:
        return picture
    return np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC, None, 3))


def _turned(
    picture: np.ndarray, centre: np.ndarray, degrees: int, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A view of `size` about `centre`, and the `[2, 3]` map from its pixels to the picture's."""
    cv2, cos, sin = (
        pictures.opencv(),
        math.cos(math.radians(degrees)),
        math.sin(math.radians(degrees)),
    )
    turn = np.array([[cos, -sin], [sin, cos]])
    back = np.column_stack([turn, centre - turn @ (size - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, back, size.tolist(), None, flags, cv2.BORDER_REPLICATE), back


def _sightings(picture: np.ndarray, degrees: int, margin: float, smallest: int) -> list[_Sighting]:
    """The faces in one view, the surest first. None lies inside another."""
    shape, angle = np.array(picture.shape[::-1]), math.radians(degrees)
    size = abs(math.cos(angle)) * shape + abs(math.sin(angle)) * shape[::-1]
    size = np.rint(size + 2 * margin * shape.min()).astype(int)
    view, back = _turned(picture, (shape - 1) / 2, degrees, size)
    boxes, votes = _cascade().detectMultiScale2(view, 1.1, _LEAST_VOTES - 1, 0, (smallest,) * 2)
    kept: list[_Sighting] = []
    for count, (x, y, side, _) in sorted(zip(votes, map(tuple, boxes), strict=True), reverse=True):
        centre = back @ [x + (side - 1) / 2, y + (side - 1) / 2, 1]
        if all(np.abs(centre - other.centre).max() > max(side, other.size) / 2 for other in kept):
            kept.append(_Sighting(count, centre, side, degrees))
    return kept


def _search(picture: np.ndarray, sitter: bool) -> list[_Sighting]:
    if sitter:  # Most of the cascade's time goes on small windows.
        large = _sightings(picture, 0, 0.0, _SMALLEST_SITTER)
        if large and large[0].votes >= _ENOUGH_VOTES and large[0].size >= 1.5 * _SMALLEST_SITTER:
            return large
    best: list[_Sighting] = []
    for degrees, margin in _VIEWS:
        if margin and best:
            continue
        found = _sightings(picture, degrees, margin, _SMALLEST)
        if found and (not best or found[0].votes > 1.5 * best[0].votes):
            best = found
        if best and best[0].votes >= _ENOUGH_VOTES:
            break
    return best


def whole(picture: np.ndarray, side: int) -> Face:
    """A ready crop."""
    if picture.min() == picture.max():
        raise BadPicture("no face: the picture is blank")
    if min(picture.shape) < _SMALLEST_READY:
        raise BadPicture(f"too small: a face needs {_SMALLEST_READY} pixels a side")
    return Face(_resized(picture, (side, side)), (0, 0, picture.shape[1], picture.shape[0]), 0)


def find(picture: np.ndarray, side: int, ready_up_to: int, sitter: bool = False) -> list[Face]:
    """The faces in a grey picture, the largest first.

    Args:
      picture: [height, width] of 8 bits.
      side: of the crops.
      ready_up_to: a picture with no longer side than this is a crop already.
      sitter: if one face is large, do not look for small ones.

    Raises:
      BadPicture: if there is none.
    """
    shape = np.array(picture.shape[::-1])
    if shape.max() <= ready_up_to or shape.min() < _SMALLEST_READY or np.ptp(picture) == 0:
        return [whole(picture, side)]
    scale, faces = max(1, shape.min() / _SEARCHED_SIDE), []
    width, height = np.rint(shape / scale).astype(int).tolist()
    for seen in _search(_resized(picture, (width, height)), sitter):
        size = np.full(2, round(seen.size * scale))
        corner = np.rint((seen.centre + 0.5) * scale - size / 2).astype(int)
        square, _ = _turned(picture, corner + (size - 1) / 2, seen.degrees, size)
        (x, y), (right, bottom) = np.clip([corner, corner + size], 0, shape).tolist()
        faces.append(
            Face(_resized(square, (side, side)), (x, y, right - x, bottom - y), seen.degrees)
        )
    if not faces:
        raise BadPicture("no face: the detector found no frontal face")
    return sorted(faces, key=lambda face: (-face.box[2], face.box))
