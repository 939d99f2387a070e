"""Every layer's mean from whisper-base's encoder, for clips of EmoDB's lengths that are in memory.

The weights are random, which costs the same. Both sides use float32 on a CPU and float16 on a GPU.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from benchmarks.harness import KEEP_MEMORY, ON_GPU, Case, Side, Work

BASE = {"d_model": 512, "encoder_layers": 6, "encoder_attention_heads": 8, "encoder_ffn_dim": 2048}
_CLIPS = 535 if ON_GPU else 56  # All of EmoDB, or the 160 s that extraction takes at a time.
_BATCH = 64 if ON_GPU else 8


def _corpus(clips: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(n, np.float32) for n in rng.integers(19_000, 70_000, clips)]


def _operations(clips: int) -> float:
    """The floating-point operations of the matrix products that the corpus needs, unpadded."""
    frames, width = np.array([len(clip) / 320 for clip in _corpus(clips)]), BASE["d_model"]
    block = 4 * width + 2 * BASE["encoder_ffn_dim"] + 2 * frames
    return float(2 * width * frames @ (2 * 3 * 80 + 3 * width + BASE["encoder_layers"] * block))


def _jaffect(clips: int) -> Work:
    import jax

    from jaffect import engine
    from jaffect.models import whisper, whisper_clips

    engine.configure()
    module, rng = whisper.WhisperEncoder(), np.random.default_rng(0)
    params = jax.tree.map(
        lambda leaf: 0.02 * rng.standard_normal(leaf.shape, np.float32), whisper.shapes(module)
    )
    return functools.partial(whisper_clips.ClipEncoder(module, params).means, _corpus(clips))


def torch_encoder(**shape: int) -> Any:
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    return WhisperEncoder(WhisperConfig(**shape)).eval()


def torch_states(encoder: Any, mel: Any, mask: Any = None) -> list[Any]:
    """`transformers`' own layers on `[clips, bands, any length]`; its `forward` insists on 30 s."""
    from torch.nn.functional import gelu

    x = gelu(encoder.conv2(gelu(encoder.conv1(mel)))).transpose(1, 2)
    states = [x + encoder.embed_positions.weight[: x.shape[1]]]
    for layer in encoder.layers:
        output = layer(states[-1], mask)
        states.append(output[0] if isinstance(output, tuple) else output)
    return [*states[:-1], encoder.layer_norm(states[-1])]


def _torch(padding: str, batch: int, count: int) -> Work:
    import torch
    from transformers import WhisperFeatureExtractor

    device, dtype = ("cuda", torch.half) if torch.cuda.is_available() else ("cpu", torch.float)
    torch.set_flush_denormal(True)  # As JAX does.
    encoder, extractor = torch_encoder(**BASE).to(device, dtype), WhisperFeatureExtractor()
    clips = sorted(_corpus(count), key=len)

    @torch.inference_mode()
    def means(part: list[np.ndarray]) -> Any:
        options = {"sampling_rate": 16_000, "return_tensors": "pt", "device": device}
        mel = extractor(part, padding=padding, **options).input_features.to(device, dtype)
        frames = torch.tensor([(len(clip) // 160 + 1) // 2 for clip in part], device=device)
        inside = torch.arange((mel.shape[2] + 1) // 2, device=device) < frames[:, None]
        if padding == "max_length":
            states = encoder(mel, output_hidden_states=True).hidden_states
        else:
            states = torch_states(encoder, mel, inside[:, None, None] if batch > 1 else None)
        shares = (inside / frames[:, None]).to(dtype)[:, None]
        return torch.cat([shares @ state for state in states], dim=1)

    return lambda: torch.cat(
        [means(clips[i : i + batch]) for i in range(0, len(clips), batch)]
    ).cpu()


def _case(title: str, clips: int, peers: Mapping[str, Callable[[int], Work]]) -> Case:
    sides = {"jaffect": Side(functools.partial(_jaffect, clips))}
    for name, peer in peers.items():
        sides[name] = Side(functools.partial(peer, clips), KEEP_MEMORY)
    return Case(
        f"Whisper-base, {title}: {clips} clips", sides, flops=_operations(clips), half=ON_GPU
    )


_STOCK = {"transformers, padded to 30 s": functools.partial(_torch, "max_length", _BATCH)}
_UNPADDED = {
    "PyTorch, clip by clip": functools.partial(_torch, "longest", 1),
    "PyTorch, sorted and masked batches": functools.partial(_torch, "longest", _BATCH),
}
CASES = [
    _case("stock", _CLIPS if ON_GPU else 7, _STOCK),
    _case("unpadded", _CLIPS, _UNPADDED),
]
