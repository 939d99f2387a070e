"""The unsupervised stages: frame autoencoders, and the recurrent one that embeds utterances."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect import engine, models
from jaffect.data import batches, pipeline
from jaffect.data.kinds import Kind
from jaffect.dsp import levels
from jaffect.engine.devices import Tree
from jaffect.errors import InputError
from jaffect.models import scaling
from jaffect.models.autoencoders import squared_error
from jaffect.models.noise import Noise
from jaffect.tasks import optimizers
from jaffect.tasks.ser.network import Network, scaled

Outcomes = dict[str, engine.Outcome]

_EIGENVALUE_FLOOR = 0.1  # Keeps whitening from magnifying directions that hold only noise.


def noise_floor(kind: Kind, decibels: float) -> np.ndarray:
    """`[bins]`: the spectrum of white noise so far under the speech; no floor for other features.

    What lies lower tells of the recording's bit depth, coding and sample rate, not of the voice.
    """
    if kind.hz is None:
        return np.full(len(kind.columns), -np.inf, np.float32)
    white = np.random.default_rng(0).standard_normal(1000 * kind.hop, np.float32)
    return kind.extract([levels.STANDARD_RMS * white])[0].mean(axis=0) - np.float32(decibels)


def fit_scaler(mean: np.ndarray, covariance: np.ndarray, whitening: float, level: float) -> Tree:
    """Standardises each bin, then evens out the variance of their principal directions.

    A spectrogram's variance is nearly all loudness and tilt, which would otherwise fill the
    autoencoder's bottleneck and leave out the harmonics.

    Args:
      mean: [members, bins].
      covariance: [members, bins, bins].
      whitening: from 0, which only standardises, to 1, which is ZCA.
      level: the root mean square of the result.
    """
    variance = np.diagonal(covariance, axis1=1, axis2=2)
    inverse = np.where(variance > 1e-9, np.maximum(variance, 1e-9) ** -0.5, 0)
    values, vectors = np.linalg.eigh(covariance * inverse[:, :, None] * inverse[:, None, :])
    gains = (values + _EIGENVALUE_FLOOR) ** (-whitening / 2)
    gains *= level / np.sqrt(np.maximum(np.mean(gains**2 * values, 1, keepdims=True), 1e-9))
    transform = inverse[:, :, None] * ((vectors * gains[:, None, :]) @ vectors.mT)
    return {"mean": mean.astype(np.float32), "transform": transform.astype(np.float32)}


def _fit(
    name: str,
    settings: Any,
    plan: batches.Windows | batches.Sequences,
    init: Any,
    loss: engine.steps.Loss,
    constants: Tree,
    names: Sequence[str],
    workdir: Path | None,
) -> engine.Outcome:
    """Runs one stage for `settings.epochs`. Every member must get through it."""
    steps = max(1, round(settings.epochs * plan.steps_per_epoch))
    optimizer, count = optimizers.build(settings, steps), len(names)
    constants = constants | {
        "learning_rate": np.full(count, settings.learning_rate, np.float32),
        "momentum": np.full(count, settings.momentum, np.float32),
    }
    stage = engine.Stage(
        name, engine.gradient_step(loss, optimizer), pipeline.stream(plan, steps), steps
    )
    state = engine.initial_state(init, optimizer, constants)
    outcome = engine.run(stage, state, constants, names=names, workdir=workdir)
    for member, step in zip(names, outcome.diverged_at, strict=True):
        if step >= 0:
            raise InputError(f"{name}: {member} diverged at step {step}; lower its learning_rate")
    return outcome


def _denoising(
    autoencoder: models.Autoencoder, below: tuple[int, ...], inputs: int, corruption: float
) -> tuple[Any, engine.steps.Loss]:
    """The initialiser and loss of `autoencoder`, on the output of the fixed layers `below`."""

    def loss(params: Tree, carry: None, batch: Tree, own: Tree, key: Array) -> tuple:
        frames = jnp.where(batch["inside"][..., None], scaled(own["scaler"], batch["frames"]), 0)
        windows = frames.reshape(len(frames), -1)
        clean = models.Encoder(below).apply({"params": own["encoder"]}, windows)
        corrupted = Noise(key, batch["row"]).drop("corruption", clean, corruption)
        errors = squared_error(autoencoder.apply({"params": params}, corrupted), clean)
        return jnp.sum(errors * batch["weight"]), batch["weight"].sum(), carry

    return lambda key, _: autoencoder.init(key, jnp.zeros((1, inputs)))["params"], loss


def encoders(
    config: Any,
    network: Network,
    clips: batches.Clips,
    kind: Kind,
    allowed: np.ndarray,
    names: Sequence[str],
    workdir: Path | None,
) -> tuple[Tree, Outcomes]:
    """Fits each member's `scaler` and `encoder` on its `allowed` clips, `[members, clips]`."""
    settings, widths = config.pretrain, network.widths
    if kind.summary:  # There are more features than rows, which whitening would not survive.
        scaler = engine.stack([scaling.fit(clips.frames, clips.starts[own]) for own in allowed])
    else:
        floor = noise_floor(kind, config.scaler.floor_db)
        moments = clips.moments(allowed, floor)
        scaler = fit_scaler(*moments, config.scaler.whitening, config.scaler.level)
        scaler["floor"] = np.tile(floor, (len(names), 1))
    used = np.flatnonzero(allowed.any(axis=0))
    size, width = settings.batch_size, network.context
    encoder: Tree = {}
    outcomes: Outcomes = {}
    deep = config.autoencoder == "deep" and widths
    for k, layers in enumerate([widths] if deep else [(units,) for units in widths]):
        plan = batches.Windows(
            clips.subset(used), allowed[:, used], size=size, width=width, seed=config.seed + k
        )
        inputs = widths[k - 1] if k else width * clips.frames.shape[1]
        autoencoder = models.Autoencoder(layers, tied=config.autoencoder == "tied")
        init, loss = _denoising(autoencoder, widths[:k], inputs, settings.corruption)
        seeds = np.full(len(names), config.seed + k, np.int32)
        constants = {"seed": seeds, "scaler": scaler, "encoder": encoder}
        name = f"pretrain_{k + 1}"
        outcomes[name] = _fit(name, settings, plan, init, loss, constants, names, workdir)
        trained = outcomes[name].state.params["encoder"]
        encoder = encoder | {f"layer_{k + i}": trained[f"layer_{i}"] for i in range(len(layers))}
    return {"scaler": scaler, "encoder": encoder}, outcomes


def embedder(
    config: Any, network: Network, clips: batches.Clips, weights: Tree, workdir: Path | None
) -> engine.Outcome:
    """Fits the recurrent autoencoder to the codes that one model's `weights` give all clips."""
    settings, autoencoder = config.embed, network.embedder
    plan = batches.Sequences(
        clips,
        np.ones((1, len(clips))),
        np.zeros((len(clips), 1)),
        size=settings.batch_size,
        crop=config.train.crop_frames,
        seed=config.seed,
    )

    def loss(params: Tree, carry: None, batch: Tree, own: Tree, key: Array) -> tuple:
        frames = scaled(own["scaler"], batch["frames"])
        codes, mask = network.codes(own["encoder"], frames, batch["lengths"])
        errors = squared_error(autoencoder.apply({"params": params}, codes, mask)[0], codes)
        return jnp.sum(errors, where=mask), jnp.sum(mask, dtype=jnp.float32), carry

    def init(key: Array, _: Tree) -> Tree:
        codes = jnp.zeros((1, 1, network.code_size))
        return autoencoder.init(key, codes, jnp.ones((1, 1), bool))["params"]

    own = {
        "seed": np.int32(config.seed),
        "scaler": weights["scaler"],
        "encoder": weights["encoder"],
    }
    return _fit("embed", settings, plan, init, loss, engine.stack([own]), ["final"], workdir)
