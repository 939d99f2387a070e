"""IMA at the thesis's sizes: both stages' steps, the sweep over the prior, embedding, retrieval."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks import training
from benchmarks.harness import KEEP_MEMORY, ON_GPU, Case, Side, Work

SHAPES = (("image", "bernoulli", 784, (500, 500)), ("speech", "gaussian", 696, (100, 100)))
DIMENSIONS, HIDDEN = 50, (64, 64)
AUTOENCODER = {
    "dropout": 0.1,
    "global_weight": 0.03,
    "alignment_weight": 0.3,
    "reconstruction_weight": 0.4,
    "latent_deviation": 1.0,
}
IMPORTANCE = {"dropout": 0.2, "local_weight": 0.1, "covariance_weight": 0.1, "evidence_weight": 1.0}
_EMBEDDED = 2048
_PRIORS = np.linspace(0.05, 0.95, 10)
_POINTS, _QUERIES, _NEIGHBOURS = 100_000, 5000, (10, 50, 100)


def batch(rows: int, members: int = 1, importance: bool = False) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    found: dict[str, np.ndarray] = {
        "input_0": rng.integers(256, size=(rows, 784), dtype=np.uint8),
        "input_1": rng.standard_normal((rows, 696), np.float32),
        "present": np.ones((rows, 2), np.float32),
        "weight": np.ones((members, rows), np.float32),
    }
    if importance:
        shapes = {"cues": (2, 2), "evidence": (2,)}
        shapes |= {f"{name}_{j}": (DIMENSIONS,) for name in ("code", "partner") for j in (0, 1)}
        found |= {name: rng.standard_normal((rows, *s), np.float32) for name, s in shapes.items()}
        found["paired"] = found["present"]
    return found


def objective(importance: bool) -> Any:
    from jaffect.models import ima, ima_objectives
    from jaffect.models.importance import ImportanceNetworks

    modalities = tuple(ima.Modality(*shape) for shape in SHAPES)
    if importance:
        return ima_objectives.importances(ImportanceNetworks(modalities, HIDDEN))
    return ima_objectives.autoencoder(ima.AlignedAutoencoder(modalities, DIMENSIONS))


def _steps(rows: int, steps: int, priors: Sequence[float]) -> Work:
    from jaffect import engine

    engine.configure()
    own = [IMPORTANCE | {"prior": prior} for prior in priors] or [AUTOENCODER]
    constants = engine.stack([{k: np.float32(v) for k, v in member.items()} for member in own])
    constants["seed"] = np.zeros(len(own), np.int32)
    chosen, example = objective(bool(priors)), batch(1, 1, bool(priors)) | {"row": np.zeros(1)}
    state = engine.initial_state(lambda key, _: chosen.init(key, example), training.adam, constants)
    one = batch(rows, len(own), bool(priors))
    return training.EngineSteps(chosen.step(training.adam), state, constants, one, steps)


def _torch_steps(rows: int, steps: int, priors: Sequence[float], mode: str) -> Work:
    from benchmarks import ima_twins

    one = batch(rows, 1, bool(priors))
    models = [ima_twins.Importances(prior) for prior in priors] or [ima_twins.Autoencoder()]
    return training.torch_steps(models, [one[name] for name in models[0].TAKES], steps, mode)


def embedder() -> tuple[Any, Any]:
    """`embed(params, batch)`, which gives the joint embedding, and random parameters for it."""
    import jax

    from jaffect.models import ima
    from jaffect.models.importance import ImportanceNetworks

    modalities = tuple(ima.Modality(*shape) for shape in SHAPES)
    autoencoder = ima.AlignedAutoencoder(modalities, DIMENSIONS)

    def embed(params: Any, batch: Any) -> Any:
        inputs = ima.inputs_of(batch)
        codes, cues = autoencoder.apply({"params": params[0]}, inputs, method="describe")
        logits, _ = ImportanceNetworks(modalities, HIDDEN).apply(
            {"params": params[1]}, inputs, cues
        )
        return ima.fuse(codes, jax.nn.sigmoid(logits))

    example = batch(1, 1, importance=True) | {"row": np.zeros(1)}
    return embed, [jax.jit(objective(k).init)(jax.random.key(0), example) for k in (False, True)]


def _embedding() -> Work:
    from jaffect import engine

    engine.configure()
    (embed, params), rows = embedder(), batch(_EMBEDDED)
    del rows["weight"]
    return functools.partial(engine.map_rows(embed), params, rows)


def _torch_embedding() -> Work:
    import torch

    from benchmarks import ima_twins

    device, rows = training.torch_device(), batch(_EMBEDDED)
    twins = [
        twin.to(device).eval() for twin in (ima_twins.Autoencoder(), ima_twins.Importances(0.9))
    ]
    inputs = [torch.from_numpy(rows[name]) for name in twins[0].TAKES]
    return lambda: ima_twins.embed(*twins, *(x.to(device) for x in inputs)).cpu()


def points(rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    labels, centres = rng.integers(10, size=rows), 0.5 * rng.standard_normal((10, DIMENSIONS))
    return (centres[labels] + rng.standard_normal((rows, DIMENSIONS))).astype(np.float32), labels


def _retrieval() -> Work:
    from jaffect.metrics import retrieval

    given = (*points(_POINTS), _NEIGHBOURS, None, np.arange(_QUERIES))
    return functools.partial(retrieval.precision_at, *given)


def _torch_retrieval() -> Work:
    from benchmarks import ima_twins

    return functools.partial(ima_twins.precision_at, *points(_POINTS), _NEIGHBOURS, _QUERIES)


def _products(*widths: int) -> int:
    return sum(a * b for a, b in itertools.pairwise(widths))


def _flops(importance: bool) -> int:
    """For one row: forward and two gradients, of which an input layer needs one."""
    total = 0
    for _, _, size, hidden in SHAPES:
        if importance:
            total += 3 * _products(size, *HIDDEN, 1) - size * HIDDEN[0] + 2 * DIMENSIONS**2
        else:
            total += 6 * _products(size, *hidden, DIMENSIONS) - size * hidden[0]
    return 2 * total


def _case(name: str, rows: int, steps: int, priors: Sequence[float] = ()) -> Case:
    sides = {"jaffect": Side(functools.partial(_steps, rows, steps, priors))}
    peer = functools.partial(_torch_steps, rows, steps, priors)
    sides |= training.torch_sides(peer, compiles=len(priors) < 2)
    flops = _flops(bool(priors)) * rows * max(1, len(priors))
    return Case(name, sides, steps, flops, quick=len(priors) == 1)


CASES = [
    _case("IMA autoencoder step: 512 rows", 512, training.round_steps(1)),
    _case("IMA importance step: 5,000 rows", 5000, training.round_steps(1, 8), [0.9]),
    training.protocol(
        "IMA, 10 priors x 5,000 rows", _case("", 5000, 2, _PRIORS.tolist()), 1100 if ON_GPU else 100
    ),
    Case(
        "IMA embedding: 2,048 rows",
        {
            "jaffect": Side(_embedding),
            "PyTorch": Side(_torch_embedding),
            "PyTorch, tuned allocator": Side(_torch_embedding, KEEP_MEMORY, only_on="cpu"),
        },
        flops=2
        * _EMBEDDED
        * sum(
            2 * _products(n, *hidden, DIMENSIONS) + _products(n, *HIDDEN)
            for _, _, n, hidden in SHAPES
        ),
    ),
    Case(
        "Retrieval: 5,000 queries among 100,000 rows",
        {
            "jaffect": Side(_retrieval, only_on="cpu"),
            "PyTorch": Side(_torch_retrieval, only_on="cpu"),
            "PyTorch, tuned allocator": Side(_torch_retrieval, KEEP_MEMORY, only_on="cpu"),
        },
        flops=2 * _QUERIES * _POINTS * DIMENSIONS,
    ),
]
