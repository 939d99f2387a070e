"""Whisper's audio encoder (Radford et al., 2022), on rows that each hold several clips.

Clips lie end to end along a row, at least one frame apart. Each has its own positions and attends
only to itself, so it gets the states that it would get alone and next to nothing goes on padding.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaffect.dsp import spectra
from jaffect.engine.devices import Tree
from jaffect.engine.sweeps import stack

FRAME = 320  # Samples in one of the encoder's frames: two mel frames, 20 ms.
MEL_WINDOW = 400
LONGEST_FRAMES = 1500  # Whisper has positions for 30 s.
_DYNAMIC_RANGE_DB = 80
_LOUDEST = 1e9  # An overflow in one clip would reach its neighbours through the masks.
_ATTENTION_BUCKETS = (96, 128, 160, 192, 256, 384, 512, 768)
_LONGEST_FOR_ALL_HEADS = 256


class Spans(NamedTuple):
    """Where the clips lie. Both are `[rows, slots]`; an unused slot has no mel frames."""

    starts: Any  # In the encoder's frames.
    mel_frames: Any

    @property
    def frames(self) -> Array:
        return (self.mel_frames + 1) // 2

    def places(self, size: int) -> tuple[Array, Array]:
        """For `[rows, size]` mel frames: each one's slot, or -1, and its position in its clip."""
        position = jnp.arange(size) - 2 * self.starts[..., None]
        inside = (position >= 0) & (position < self.mel_frames[..., None])
        return jnp.where(inside.any(1), inside.argmax(1), -1), (position * inside).sum(1)

    def owned(self, slot: Array) -> Array:
        """`[rows, slots, frames]`: whether a frame is that slot's."""
        return slot[:, None] == jnp.arange(self.starts.shape[1])[:, None]


def log_mel(samples: Array, spans: Spans, bands: int) -> Array:
    """Whisper's input, with each clip's floor set by its own peak.

    Args:
      samples: [rows, (frames + 1) * FRAME]. Each clip is reflected by half a window at both ends.
      spans: where the clips lie.
      bands: 80, or 128 from large-v3 on.

    Returns:
      [rows, 2 * frames, bands].
    """
    decibels = spectra.log_mel(jnp.clip(samples, -_LOUDEST, _LOUDEST), bands, *[MEL_WINDOW] * 2)
    slot, _ = spans.places(decibels.shape[1])
    peaks = jnp.where(spans.owned(slot), decibels.max(-1)[:, None], -jnp.inf).max(-1)
    floor = jnp.take_along_axis(peaks, jnp.maximum(slot, 0), 1) - _DYNAMIC_RANGE_DB
    return jnp.maximum(decibels, floor[..., None]) / 40 + 1


def _gelu(x: Array) -> Array:
    # `jax.nn.gelu` takes the exact form through erfc, which costs a CPU more than twice as much.
    return 0.5 * x * (1 + lax.erf(x * 0.5**0.5))


def _attend(query: Array, key: Array, value: Array, allowed: Array) -> Array:
    """Attention on `[..., heads, frames, size]`, with the softmax in float32."""
    scores = jnp.einsum("...qd,...kd->...qk", query, key, preferred_element_type=jnp.float32)
    scores = jnp.where(allowed, scores, -1e30)
    weights = jnp.exp(scores - scores.max(-1, keepdims=True))
    mixed = jnp.matmul(weights.astype(value.dtype), value, preferred_element_type=jnp.float32)
    return (mixed / weights.sum(-1, keepdims=True)).astype(value.dtype)


def _attend_by_row(qkv: Array, slot: Array, spans: Spans) -> Array:
    """One large masked product, which suits an accelerator. `qkv` is `[rows, frames, 3, h, d]`."""
    query, key, value = qkv.transpose(2, 0, 3, 1, 4)
    return _attend(query, key, value, (slot[:, :, None] == slot[:, None])[:, None]).swapaxes(1, 2)


def _attend_by_clip(qkv: Array, slot: Array, spans: Spans) -> Array:
    """The same, one clip at a time in buckets of length, which spares a CPU the masked work."""
    rows, frames = slot.shape
    lengths = spans.frames.ravel()
    order = jnp.argsort(lengths)

    def one(size: int, i: Array, mixed: Array) -> Array:
        row, own = jnp.divmod(order[i], spans.starts.shape[1])
        start = jnp.minimum(spans.starts[row, own], frames - size)

        def stretch(x: Array) -> Array:
            return lax.dynamic_slice(x, (row, start, *[0] * (x.ndim - 2)), (1, size, *x.shape[2:]))

        inside = stretch(slot)[0] == own
        # Unmasked, the bucket of a whole row would not depend on `i`, and XLA would compute it
        # ahead of its loop, even with no such clip.
        masked = jnp.where(inside[:, None, None, None], stretch(qkv)[0], 0)
        # A long clip goes head by head, so that its scores stay in the cache.
        new = lax.map(
            lambda head: _attend(head[0], head[1], head[2], inside),
            tuple(masked.transpose(1, 2, 0, 3)),
            batch_size=None if size > _LONGEST_FOR_ALL_HEADS else qkv.shape[3],
        ).swapaxes(0, 1)
        kept = jnp.where(inside[:, None, None], new, stretch(mixed))
        return lax.dynamic_update_slice(mixed, kept, (row, start, 0, 0))

    mixed, done = jnp.zeros((rows, frames, *qkv.shape[3:]), qkv.dtype), jnp.sum(lengths == 0)
    for size in [*(size for size in _ATTENTION_BUCKETS if size < frames), frames]:
        fitting = jnp.sum(lengths <= size)
        mixed, done = lax.fori_loop(done, fitting, functools.partial(one, size), mixed), fitting
    return mixed


def _layer_norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-5, dtype=jnp.float32, name=name)


class _Block(nn.Module):
    heads: int
    hidden: int
    dtype: Any
    by_clip: bool
    keep: Callable[[Array], Array]

    @nn.compact
    def __call__(self, x: Array, slot: Array, spans: Spans) -> tuple[Array, Array]:
        dense, width = functools.partial(nn.Dense, dtype=self.dtype), x.shape[-1]
        qkv = dense(3 * width, name="qkv")(_layer_norm("attention_norm")(x))
        attend = _attend_by_clip if self.by_clip else _attend_by_row
        mixed = attend(qkv.reshape(*slot.shape, 3, self.heads, -1), slot, spans)
        y = x + dense(width, name="out")(mixed.reshape(x.shape))
        hidden = _gelu(dense(self.hidden, name="up")(_layer_norm("mlp_norm")(y)))
        return y + dense(width, name="down")(hidden), self.keep(x)


class WhisperEncoder(nn.Module):
    """The defaults are whisper-base's.

    Attributes:
      bands: of the mel spectrogram.
      width: of the states.
      layers: transformer blocks.
      heads: of attention.
      hidden: the width of each block's MLP.
      dtype: of the matrix products. The states between blocks stay in float32.
      by_clip: attends clip by clip and not row by row. Only the speed differs.
    """

    bands: int = 80
    width: int = 512
    layers: int = 6
    heads: int = 8
    hidden: int = 2048
    dtype: Any = jnp.float32
    by_clip: bool = False

    @nn.compact
    def __call__(self, mel: Array, spans: Spans, pooled: bool = False) -> Array:
        """Maps `[rows, 2 * frames, bands]` to `[layers + 1, rows, frames, width]`.

        These are `transformers`' `hidden_states`: each block's input, and then the last block's
        normalised output. Between the clips they mean nothing. If `pooled`, each clip's are
        averaged over time: `[layers + 1, rows, slots, width]`.
        """
        slot, position = spans.places(mel.shape[1])

        def convolve(x: Array, stride: int, name: str) -> Array:
            x = jnp.pad(jnp.where(slot[..., None] >= 0, x, 0), [(0, 0), (1, 1), (0, 0)])
            taps = jnp.concatenate([x[:, i : i + mel.shape[1] : stride] for i in range(3)], -1)
            return _gelu(nn.Dense(self.width, dtype=self.dtype, name=name)(taps))

        def keep(x: Array) -> Array:
            if not pooled:
                return x
            shares = spans.owned(slot[:, ::2]) / jnp.maximum(spans.frames, 1)[..., None]
            return jnp.matmul(shares, x, precision=lax.Precision.HIGHEST)

        x = convolve(convolve(mel, 1, "convolution_1"), 2, "convolution_2")
        table = self.param("positions", nn.initializers.normal(), (LONGEST_FRAMES, self.width))
        blocks = nn.scan(
            _Block,
            variable_axes={"params": 0},
            split_rngs={"params": True},
            in_axes=nn.broadcast,
            length=self.layers,
        )(self.heads, self.hidden, self.dtype, self.by_clip, keep, name="blocks")
        x, inputs = blocks(x + table[position[:, ::2] // 2], slot[:, ::2], spans)
        return jnp.concatenate([inputs, keep(_layer_norm("norm")(x))[None]])


def shapes(module: WhisperEncoder) -> Tree:
    """The shapes of the module's parameters, found without making any."""
    spans, mel = Spans(*np.zeros((2, 1, 1), np.int32)), np.zeros((1, 2, module.bands), np.float32)
    return jax.eval_shape(lambda *x: module.init(jax.random.key(0), *x), mel, spans)["params"]


def from_transformers(
    config: dict[str, Any], tensor: Callable[[str], np.ndarray]
) -> tuple[WhisperEncoder, Tree]:
    """The module and float32 parameters of a checkpoint in Hugging Face's layout.

    Args:
      config: the contents of `config.json`.
      tensor: reads one of the encoder's tensors by a name such as `conv1.weight`.

    Raises:
      ValueError: if the tensors' shapes are not those that `config` implies.
    """
    keys = ("num_mel_bins", "d_model", "encoder_layers", "encoder_attention_heads")
    module = WhisperEncoder(*(int(config[key]) for key in (*keys, "encoder_ffn_dim")))
    if min(module.layers, module.heads) < 1 or module.width % module.heads:
        raise ValueError("the config's layers, heads and width do not fit together")

    def read(name: str) -> np.ndarray:
        return np.asarray(tensor(name), np.float32)

    def dense(name: str, bias: bool = True) -> Tree:
        kernel = read(f"{name}.weight").T  # A convolution's becomes [taps, inputs, outputs].
        size = kernel.shape[-1]
        offset = read(f"{name}.bias") if bias else np.zeros(size, np.float32)
        return {"kernel": kernel.reshape(-1, size), "bias": offset}

    def norm(name: str) -> Tree:
        return {"scale": read(f"{name}.weight"), "bias": read(f"{name}.bias")}

    def block(name: str) -> Tree:
        scale = np.float32((module.width / module.heads) ** -0.5)
        query = jax.tree.map(lambda x: x * scale, dense(f"{name}.self_attn.q_proj"))
        key, value = dense(f"{name}.self_attn.k_proj", False), dense(f"{name}.self_attn.v_proj")
        return {
            "attention_norm": norm(f"{name}.self_attn_layer_norm"),
            "qkv": jax.tree.map(lambda *parts: np.concatenate(parts, -1), query, key, value),
            "out": dense(f"{name}.self_attn.out_proj"),
            "mlp_norm": norm(f"{name}.final_layer_norm"),
            "up": dense(f"{name}.fc1"),
            "down": dense(f"{name}.fc2"),
        }

    params = {
        "convolution_1": dense("conv1"),
        "convolution_2": dense("conv2"),
        "positions": read("embed_positions.weight"),
        "blocks": stack([block(f"layers.{i}") for i in range(module.layers)]),
        "norm": norm("layer_norm"),
    }
    if jax.tree.map(np.shape, params) != jax.tree.map(np.shape, shapes(module)):
        raise ValueError("the tensors' shapes are not those of the config")
    return module, params
