"""The action unit CNN in float32: training with dropout and Adam, and scoring crops through QDA."""

import functools
from typing import Any

import numpy as np

from benchmarks import training
from benchmarks.harness import ON_GPU, Case, Side, Work

UNITS, SIDE = 12, 48
_ROWS, _STEPS = 64, 64 if ON_GPU else 8
_CROPS = 32_768 if ON_GPU else 2048
# Each layer's operations for one face, as a direct convolution counts them.
_LAYERS = 2 * np.array([44**2 * 25 * 70, 18**2 * 25 * 70 * 10, 810 * 100, 100 * (UNITS + 1)])


def batch(rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    images = rng.standard_normal((rows, SIDE, SIDE), np.float32)
    return images, (rng.random((rows, UNITS)) < 0.15).astype(np.float32)


def head() -> dict[str, np.ndarray]:
    """A mean face, and discriminants of the right shapes."""
    rng = np.random.default_rng(1)
    shapes = {"means": (UNITS, 2, 100), "whiteners": (UNITS, 2, 100, 100), "offsets": (UNITS, 2)}
    shapes["mean"] = (SIDE, SIDE)
    return {name: rng.standard_normal(shape, np.float32) / 10 for name, shape in shapes.items()}


def crops(rows: int) -> np.ndarray:
    return np.random.default_rng(2).integers(256, size=(rows, SIDE, SIDE), dtype=np.uint8)


def _train(members: int) -> Work:
    from jaffect import engine
    from jaffect.models import action_units, noise

    engine.configure()
    (images, labels), network = batch(_ROWS), action_units.Network(UNITS)

    def loss(params: Any, carry: None, batch: Any, _: Any, key: Any) -> tuple:
        draw = noise.Noise(key, batch["row"])
        losses = network.training_losses(params, batch["images"], batch["labels"], draw, 0.1)
        return losses @ batch["weight"], batch["weight"].sum(), carry

    constants = {"seed": np.arange(members, dtype=np.int32)}
    state = engine.initial_state(lambda key, _: network.init(key, SIDE), training.adam, constants)
    one = {"images": images, "labels": labels, "weight": np.ones((members, _ROWS), np.float32)}
    step, at_once = engine.gradient_step(loss, training.adam), action_units.MEMBERS_AT_ONCE
    return training.EngineSteps(step, state, constants, one, _STEPS, members_at_once=at_once)


def _train_in_torch(members: int, mode: str) -> Work:
    from benchmarks import action_units_twin

    models = [action_units_twin.ActionUnitCNN(UNITS) for _ in range(members)]
    return training.torch_steps(models, batch(_ROWS), _STEPS, mode)


def scorer(params: Any, faces: np.ndarray) -> Any:
    from jaffect.models import action_units

    discriminants = head()
    weights = {"params": params, "mean": discriminants.pop("mean"), "qda": discriminants}

    def batch_at(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return faces[rows], np.zeros((len(rows), 1, 1), np.float32)

    return lambda: action_units.Network(UNITS).scores(weights, batch_at, np.arange(len(faces)))


def _score() -> Work:
    import jax

    from jaffect import engine
    from jaffect.models import action_units

    engine.configure()
    params = jax.jit(lambda key: action_units.Network(UNITS).init(key, SIDE))(jax.random.key(0))
    return scorer(jax.device_get(params), crops(_CROPS))


def _score_in_torch(mode: str) -> Work:
    import torch

    from benchmarks import action_units_twin

    device = training.torch_device()
    model = action_units_twin.ActionUnitCNN(UNITS).to(device).eval().requires_grad_(False)
    arrays = {name: torch.from_numpy(array).to(device) for name, array in head().items()}
    chunks = torch.from_numpy(crops(_CROPS)).split(2048 if ON_GPU else 32)
    scores = torch.compile(model.scores) if mode == "compile" else model.scores
    return lambda: torch.cat([scores(chunk.to(device), arrays) for chunk in chunks]).cpu()


def _training_case(name: str, members: int) -> Case:
    sides = {"jaffect": Side(functools.partial(_train, members))}
    sides |= training.torch_sides(functools.partial(_train_in_torch, members), members == 1)
    flops = 3 * _LAYERS.sum() - _LAYERS[0]  # The first layer's input needs no gradient.
    return Case(name, sides, _STEPS, float(flops * members * _ROWS), quick=members == 1)


def _scoring_case() -> Case:
    peers = training.torch_sides(_score_in_torch)
    del peers["PyTorch, CUDA graph"]  # Chunks this large leave no launches to save.
    peers["torch.compile"] = peers.pop("torch.compile, CUDA graph")
    flops = float(_LAYERS.sum() + 2 * UNITS * 2 * 100 * 100)
    sides = {"jaffect": Side(_score)} | peers
    return Case("AU scoring: 1,024 crops", sides, _CROPS // 1024, 1024 * flops)


CASES = [
    _training_case("AU CNN step: 64 faces", 1),
    _training_case("AU CNN step: 12 models x 64 faces", 12),
    _scoring_case(),
]
