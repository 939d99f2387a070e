"""The grid of loss weights, and the functionals that feed it."""

import functools
from concurrent import futures
from typing import Any

import numpy as np

from benchmarks import glottal, training
from benchmarks.harness import CORES, KEEP_MEMORY, ON_GPU, Case, Side, Work

ROWS, ATTRIBUTES, DROPOUT = 256, 3, 0.5
_RATE, _MOMENTUM, _STEPS, _CLIPS = 1e-3, 0.9, 8, 50


def batch(inputs: int, rows: int = ROWS) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    features = rng.standard_normal((rows, inputs), np.float32)
    return features, rng.uniform(-1, 1, (rows, ATTRIBUTES)).astype(np.float32)


def constants(inputs: int, points: np.ndarray) -> dict[str, Any]:
    """For members whose features and ratings are already scaled."""
    features, ratings = np.ones((len(points), inputs), "f"), np.ones(points.shape, "f")
    scaler = {"mean": 0 * features, "gain": features, "middle": 0 * ratings, "reach": ratings}
    return {"seed": np.zeros(len(points), np.int32), "shares": points.astype("f"), "scaler": scaler}


def _jaffect(inputs: int, width: int, shared: bool, members: int) -> Work:
    import optax

    from jaffect import engine
    from jaffect.models import multitask

    engine.configure()
    network = multitask.MultiTask(ATTRIBUTES, width, shared, DROPOUT)
    features, ratings = batch(inputs)
    own = constants(inputs, multitask.weight_grid(ATTRIBUTES, 0.1)[:members])

    def descent(_: Any) -> optax.GradientTransformation:
        return optax.sgd(_RATE, _MOMENTUM)

    def init(key: Any, _: Any) -> Any:
        return network.init(key, features[:1])["params"]

    step = engine.gradient_step(multitask.weighted_loss(network, "mse"), descent)
    one = {"features": features, "ratings": ratings, "weight": np.ones((members, ROWS), "f")}
    state = engine.initial_state(init, descent, own)
    return training.EngineSteps(step, state, own, one, _STEPS, members_at_once=members)


def _torch(inputs: int, width: int, shared: bool, members: int, mode: str) -> Work:
    import torch

    from benchmarks import multitask_twins

    points = np.random.default_rng(0).dirichlet(np.ones(ATTRIBUTES), members)
    models = [multitask_twins.MultiTask(inputs, width, shared, own, DROPOUT) for own in points]
    descent = functools.partial(torch.optim.SGD, lr=_RATE, momentum=_MOMENTUM, fused=True)
    return training.torch_steps(models, batch(inputs), _STEPS, mode, descent)


def _weights(inputs: int, width: int, shared: bool) -> int:
    return inputs * width + width * width * (1 if shared else ATTRIBUTES) + ATTRIBUTES * width


def _grid(inputs: int, width: int, shared: bool, members: int, quick: bool = False) -> Case:
    shape = inputs, width, shared, members
    sides = {"jaffect": Side(functools.partial(_jaffect, *shape))}
    sides |= training.torch_sides(functools.partial(_torch, *shape), compiles=members <= 4)
    # Forward, and two gradients; the first layer's input needs none.
    products = 3 * _weights(inputs, width, shared) - inputs * width
    name = f"AVD step: MTL-{2 - shared}, {inputs} inputs, width {width}, {members} points"
    traffic = 16 * _weights(inputs, width, shared) * members  # Weights and momentum, in and out.
    return Case(name, sides, _STEPS, 2 * products * ROWS * members, traffic, quick=quick)


def _predict(side: str, rows: int) -> Work:
    features = batch(6373, rows)[0]
    if side == "jaffect":
        import jax

        from jaffect import engine
        from jaffect.models import multitask

        engine.configure()
        network = multitask.MultiTask(ATTRIBUTES, 1024, True)
        params = jax.device_get(network.init(jax.random.key(0), features[:1])["params"])
        scaler = engine.select(constants(6373, np.ones((1, ATTRIBUTES)))["scaler"], 0)
        return functools.partial(multitask.apply, network, params, scaler, features)

    import torch

    from benchmarks import multitask_twins

    device = training.torch_device()
    torch.set_float32_matmul_precision("highest")
    model = multitask_twins.MultiTask(6373, 1024, True, np.ones(ATTRIBUTES)).to(device).eval()
    mean, gain = torch.zeros(6373, device=device), torch.ones(6373, device=device)

    @torch.inference_mode()
    def work() -> object:
        return model((torch.from_numpy(features).to(device) - mean).mul_(gain).clamp_(-6, 6)).cpu()

    return work


def _functionals() -> Work:
    from jaffect import engine
    from jaffect.dsp import functionals

    engine.configure()
    return functools.partial(functionals.UTTERANCE, glottal.syllables(_CLIPS))


def _opensmile(name: str) -> Work:
    import opensmile

    smile, clips = opensmile.Smile(name), glottal.syllables(_CLIPS)
    threads = futures.ThreadPoolExecutor(CORES)
    return lambda: list(threads.map(lambda clip: smile(clip, 16_000), clips))


CASES = [
    _grid(46, 256, False, 66, quick=True),
    training.protocol(
        "AVD, 66 points of MTL-2", _grid(46, 256, False, 66), 2800 if ON_GPU else 200
    ),
    _grid(6373, 256, True, 22 if ON_GPU else 6),
    _grid(6373, 1024, False, 4 if ON_GPU else 2),
    Case(
        "AVD prediction: 4096 rows of 6373 features",
        {
            "jaffect": Side(functools.partial(_predict, "jaffect", 4096)),
            "PyTorch": Side(functools.partial(_predict, "torch", 4096), KEEP_MEMORY),
        },
        flops=2 * 4096 * _weights(6373, 1024, True),
    ),
    Case(
        "Functionals: 150 s of sound",
        {"jaffect": Side(_functionals)}
        | {
            f"openSMILE {name}, all cores": Side(functools.partial(_opensmile, name), KEEP_MEMORY)
            for name in ("eGeMAPSv02", "ComParE_2016")
        },
    ),
]
