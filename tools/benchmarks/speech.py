"""Speech emotion inference: scoring a corpus, and a cold `predict`."""

import functools
import itertools
import os
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import harness, training
from benchmarks.harness import KEEP_MEMORY, Case, Side, Work

# Whole multiples of 16 frames, so that PyTorch can batch clips of one length and pad none.
_LENGTHS = 16 * np.random.default_rng(0).integers(8, 28, 535)


def network_and_weights() -> tuple[Any, Any]:
    """`ser_blstm`'s default shape, with random weights."""
    import jax

    from jaffect import engine, models
    from jaffect.tasks.ser.network import Network

    engine.configure()
    network = Network(128, 5, 4, (320, 160, 80), 2, 30, 30, 7, "soft")
    key, rng, mask = jax.random.key(0), np.random.default_rng(0), np.ones((1, 1), bool)
    scaler = {"floor": np.full(128, -1.0), "mean": rng.random(128), "transform": np.eye(128)}
    weights = {
        "scaler": {name: array.astype(np.float32) for name, array in scaler.items()},
        "encoder": models.Encoder(network.widths).init(key, np.zeros((1, 640)))["params"],
        "classifier": jax.jit(network.classifier.init)(key, np.zeros((1, 1, 80)), mask)["params"],
    }
    return network, jax.device_get(weights)


def _corpus() -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal((frames, 128), np.float32) for frames in _LENGTHS]


def _scoring() -> Work:
    from jaffect.data.batches import Clips

    network, weights = network_and_weights()
    return functools.partial(network.tally, weights, Clips.of(_corpus()))


def _torch_scoring() -> Work:
    import torch

    from benchmarks import speech_twins

    device = training.torch_device()
    torch.set_float32_matmul_precision("highest")  # As jaffect scores.
    model, clips = speech_twins.Recogniser().to(device), sorted(_corpus(), key=len)

    @torch.inference_mode()
    def work() -> object:
        alike = (np.stack(list(own)) for _, own in itertools.groupby(clips, len))
        return torch.cat([model(torch.from_numpy(batch).to(device)) for batch in alike]).cpu()

    return work


def _command(peer: bool) -> Work:
    import jaffect
    from jaffect.data import synthetic

    folder = Path(os.environ["JAFFECT_CACHE"])
    clip = min(synthetic.write_corpus(folder / "speech", speakers=4, takes=1).parent.rglob("*.wav"))
    if peer:
        import torch

        from benchmarks import speech_twins

        torch.save((speech_twins.Recogniser().state_dict(), torch.rand(257, 128)), folder / "twin")
        words = ["benchmarks.speech_twins", str(folder / "twin")]
    else:
        brief = {"train.epochs": 1, "split.protocol": "kfold", "split.folds": 2}
        manifest = folder / "speech/manifest.csv"
        jaffect.train("ser_blstm", manifest, folder / "run", quick=True, overrides=brief)
        words = ["jaffect", "predict", f"--model={folder / 'run'}"]
    return harness.command(*words, str(clip))


_WEIGHTS = 4 * 128 * 128 + 640 * 320 + 320 * 160 + 160 * 80 + 2 * 120 * (80 + 30 + 60 + 30)
CASES = [
    Case(
        "BLSTM scoring: 535 clips",
        {
            "jaffect": Side(_scoring),
            "PyTorch, batched by length": Side(_torch_scoring, KEEP_MEMORY),
        },
        flops=2 * _WEIGHTS * _LENGTHS.sum() / 4,
    ),
    harness.command_case("predict one clip", _command),
]
