"""A small Whisper checkpoint with random weights, so that tests need no download."""

import json

import numpy as np

SMALL = {"d_model": 32, "encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 48}


def config(shape=SMALL):
    return {"model_type": "whisper", "num_mel_bins": 80, **shape}


def tensors(shape=SMALL, seed=0):
    """The encoder's, by `transformers`' names. They are large enough for attention to matter."""
    rng, width, hidden = np.random.default_rng(seed), shape["d_model"], shape["encoder_ffn_dim"]
    sizes = {"conv1": (width, 80, 3), "conv2": (width, width, 3), "layer_norm": (width,)}
    for i in range(shape["encoder_layers"]):
        block = {f"self_attn.{name}_proj": (width, width) for name in ("q", "k", "v", "out")}
        block |= {"fc1": (hidden, width), "fc2": (width, hidden)}
        block |= {"self_attn_layer_norm": (width,), "final_layer_norm": (width,)}
        sizes |= {f"layers.{i}.{name}": size for name, size in block.items()}
    found = {"embed_positions.weight": rng.normal(0, 0.3, (1500, width))}
    for name, size in sizes.items():
        mean, deviation = (1, 0.2) if len(size) == 1 else (0, np.prod(size[1:]) ** -0.5)
        found[f"{name}.weight"] = rng.normal(mean, deviation, size)
        if not name.endswith("k_proj"):
            found[f"{name}.bias"] = rng.normal(0, 0.1, size[0])
    return {name: value.astype(np.float32) for name, value in found.items()}


def write(folder, seed=0, prefix="model.encoder.", dtype=np.float32):
    from safetensors.numpy import save_file

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config()))
    named = {prefix + name: value.astype(dtype) for name, value in tensors(seed=seed).items()}
    save_file(named, folder / "model.safetensors")
    return folder
