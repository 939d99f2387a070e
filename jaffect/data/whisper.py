"""The frozen Whisper encoder as a front end: one layer's frames, or every layer's mean."""

import functools
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import safetensors

from jaffect import storage
from jaffect.data import pretrained
from jaffect.data.kinds import Kind
from jaffect.errors import InputError
from jaffect.models import whisper
from jaffect.models.whisper_clips import ClipEncoder

DEFAULT = "openai/whisper-base"
_SIZE = re.compile(r"(?:whisper-)?((?:tiny|base|small|medium)(?:\.en)?|large(?:-v\d(?:-turbo)?)?)")
_KIND = re.compile(r"whisper(?:_layer(\d{1,3}))?(?::(.+))?", re.ASCII)
_VERSION = 1


class _Loaded(NamedTuple):
    encoder: ClipEncoder
    version: str  # Tells these weights from any others, wherever they were read from.


@functools.lru_cache(maxsize=2)
def _read(folder: Path, modified: int) -> _Loaded:
    try:
        config = storage.read_json(folder / pretrained.CONFIG)
        if config["model_type"] != "whisper":
            raise ValueError(f"it is a {config['model_type']}")
        with safetensors.safe_open(folder / pretrained.WEIGHTS, "numpy") as file:
            stored = file.keys()
            names = {re.sub(r"^(model\.)?encoder\.", "", name): name for name in stored}
            module, params = whisper.from_transformers(config, lambda n: file.get_tensor(names[n]))
    except (ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{folder} is damaged or is not a Whisper model ({error!r}). It needs "
            f"{pretrained.CONFIG} and {pretrained.WEIGHTS} as at https://huggingface.co/{DEFAULT}"
        ) from error
    digest = hashlib.sha256(str(module.heads).encode())
    for leaf in jax.tree.leaves(params):
        digest.update(np.ascontiguousarray(leaf).data)
    return _Loaded(ClipEncoder(module, params), f"{_VERSION}-{digest.hexdigest()[:16]}")


def _load(model: str) -> tuple[str, _Loaded]:
    """Takes a size such as `small`, a name on the hub, or a folder."""
    size = _SIZE.fullmatch(model)
    if size and not Path(model, pretrained.WEIGHTS).exists():
        model = f"openai/whisper-{size[1]}"
    model = pretrained.resolve(model)
    folder = pretrained.folder(model, DEFAULT)
    return model, _read(folder, (folder / pretrained.WEIGHTS).stat().st_mtime_ns)


def frames(name: str) -> Kind:
    """The kind `whisper`, or `whisper_layerN`; either may be followed by `:MODEL`."""
    if not (parts := _KIND.fullmatch(name)):
        raise InputError(
            f"there are no features called {name!r}; Whisper's are named like whisper, "
            "whisper:small, whisper:FOLDER and whisper_layer3:openai/whisper-tiny"
        )
    model, (encoder, version) = _load(parts[2] or DEFAULT)
    layers = encoder.module.layers
    if (layer := int(parts[1] or layers)) > layers:
        raise InputError(f"{model} has layers 0 to {layers}, and no layer {layer}")
    return Kind(
        f"{name.partition(':')[0]}:{model}",
        tuple(f"layer{layer}_{i}" for i in range(encoder.module.width)),
        functools.partial(encoder.states, layer=layer),
        window=whisper.FRAME,
        hop=whisper.FRAME,
        version=version,
    )


def means(model: str) -> Kind:
    """One row for each clip: every layer's mean over time, and then how many samples it had."""
    model, (encoder, version) = _load(model)

    def extract(clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        pairs = zip(encoder.means(clips), clips, strict=True)
        return [np.append(mean, np.float32(len(clip)))[None] for mean, clip in pairs]

    shape = (encoder.module.layers + 1, encoder.module.width)
    columns = (*(f"layer{layer}_{i}" for layer, i in np.ndindex(shape)), "samples")
    return Kind(
        f"whisper_means:{model}",
        columns,
        extract,
        window=whisper.FRAME,
        hop=whisper.FRAME,
        version=version,
    )
