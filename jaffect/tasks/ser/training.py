"""The supervised stage: every fold, the final model and every search trial, as members."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect import engine
from jaffect.data import batches, pipeline
from jaffect.data.kinds import Kind
from jaffect.data.splits import Fold
from jaffect.engine.devices import Tree
from jaffect.errors import InputError
from jaffect.models import augment, emotion, noise
from jaffect.tasks import optimizers
from jaffect.tasks.ser import pretraining
from jaffect.tasks.ser.network import Network, scaled

SEARCHED = ("learning_rate", "momentum", "input_noise", "weight_noise")
_VALIDATIONS = 20


@dataclasses.dataclass(frozen=True)
class Trained:
    """One model for each fold, and how it came about.

    Attributes:
      weights: for each fold.
      settings: for each fold, the trial that validated best, with the step that it kept.
      outcomes: by stage. Each has one member for each fold: that trial.
      validation_steps: the steps of the `classify` stage's validations.
    """

    weights: list[Tree]
    settings: list[dict[str, Any]]
    outcomes: pretraining.Outcomes
    validation_steps: list[int]


def balanced(labels: np.ndarray) -> np.ndarray:
    """Row weights with a mean of one, under which every class counts the same."""
    counts = np.bincount(labels)
    return len(labels) / (np.count_nonzero(counts) * counts[labels])


def _augmentation(config: Any, hz: np.ndarray, floor: np.ndarray) -> engine.steps.Prepare:
    """What is done to spectra before any member's own scaler, and so only once."""
    settings = config.augment

    def prepare(batch: Tree, step: Array) -> Tree:
        key, frames = jax.random.fold_in(jax.random.key(config.seed), step), batch["frames"]
        draw = noise.Noise(key, batch["row"])
        if settings.shift_octaves:
            frames = augment.shift_frequency(frames, draw, hz, settings.shift_octaves)
        if settings.colour_db:
            frames = augment.colour(frames, draw, settings.colour_db)
        if settings.degraded:
            frames = augment.degrade(frames, draw, hz, jnp.asarray(floor), settings.degraded)
        return batch | {"frames": frames}

    return prepare


def _loss(config: Any, network: Network, trials: list) -> engine.steps.Loss:
    settings = config.train

    def loss(params: Tree, carry: None, batch: Tree, own: Tree, key: Array) -> tuple:
        draw, frames = noise.Noise(key, batch["row"]), scaled(own["scaler"], batch["frames"])
        if config.augment.hidden_band:
            frames = augment.hide_band(frames, draw, config.augment.hidden_band)
        codes, mask = network.codes((own | params)["encoder"], frames, batch["lengths"])
        classifier = params["classifier"]
        if any(trial["input_noise"] for trial in trials):
            codes += own["input_noise"] * draw.normal("input", *codes.shape[1:])
        if any(trial["weight_noise"] for trial in trials):
            classifier = noise.perturb(classifier, key, own["weight_noise"])
        logits = network.classifier.apply({"params": classifier}, codes, mask)
        losses = emotion.replicated_loss(logits, batch["target"], mask)
        if settings.reduction == "sum":  # Each device counts 1 / devices, so the divisor is 1.
            return jnp.sum(losses * batch["weight"]), 1 / engine.total(jnp.ones(())), carry
        losses /= jnp.maximum(mask.sum(axis=1), 1)
        return jnp.sum(losses * batch["weight"]), batch["weight"].sum(), carry

    return loss


def _validation_loss(
    network: Network, weights: Tree, clips: batches.Clips, labels: np.ndarray, chosen: np.ndarray
) -> float:
    """Balanced cross-entropy of utterances, which is steadier than accuracy on one speaker."""
    sums, truth = network.tally_rows(weights, clips.of_rows(chosen))[:, 1], labels[chosen]
    right = sums[np.arange(len(truth)), truth] / sums.sum(axis=1)
    return float(np.mean(-np.log(np.maximum(right, 1e-7)) * balanced(truth)))


def fit(
    config: Any,
    network: Network,
    clips: batches.Clips,
    kind: Kind,
    labels: np.ndarray,
    folds: Sequence[Fold],
    workdir: Path | None = None,
) -> Trained:
    """Pre-trains and trains a model for each fold.

    A fold with no validation rows is the final model. The other folds' mean validation loss picks
    its trial and stops it.

    Args:
      config: the resolved settings.
      network: what to train.
      clips: the corpus.
      kind: its features.
      labels: [rows]; -1 where there is none.
      folds: masks over the rows.
      workdir: for checkpoints and logs.
    """
    settings, hz = config.train, kind.hz
    validated = np.array([fold.validation.any() for fold in folds])
    names = [f"fold_{i + 1}" if has else "final" for i, has in enumerate(validated)]
    allowed = np.stack([fold.train[clips.rows] for fold in folds])
    fixed, outcomes = pretraining.encoders(config, network, clips, kind, allowed, names, workdir)

    trials = [{name: settings[name] for name in SEARCHED}]
    if config.search.trials:
        ranges = {name: config.search[name] for name in SEARCHED}
        trials = engine.random_search(ranges, config.search.trials, config.seed)
        names = [f"{name}_trial_{t + 1}" for name in names for t in range(len(trials))]
    fold_of = np.repeat(np.arange(len(folds)), len(trials))
    constants = engine.select(fixed, fold_of) | {"seed": np.full(len(names), config.seed, np.int32)}
    constants |= {key: np.array([t[key] for t in trials] * len(folds), "f") for key in SEARCHED}

    row_weights = np.zeros((len(folds), len(labels)))
    for own, fold in zip(row_weights, folds, strict=True):
        taught = fold.train & (labels >= 0)
        own[taught] = balanced(labels[taught]) if settings.balance else 1
    used = clips.of_rows(row_weights.sum(axis=0) > 0)
    shares = row_weights[fold_of][:, used.rows] / np.bincount(used.rows)[used.rows]
    plan = batches.Sequences(
        used,
        shares,
        np.eye(network.classes)[labels[used.rows]],
        size=settings.batch_size,
        crop=settings.crop_frames,
        stretch=config.augment.stretch,
        mixup=config.augment.mixup,
        seed=config.seed,
    )
    steps = max(1, round(settings.epochs * plan.steps_per_epoch))
    optimizer = optimizers.build(settings, steps)

    def init(key: Array, own: Tree) -> Tree:
        codes, mask = jnp.zeros((1, 1, network.code_size)), jnp.ones((1, 1), bool)
        params = {"classifier": network.classifier.init(key, codes, mask)["params"]}
        return params | ({"encoder": own["encoder"]} if settings.fine_tune else {})

    def weights_of(state: engine.TrainState, member: int) -> Tree:
        return engine.select(fixed, fold_of[member]) | engine.select(state.params, member)

    def validate(state: engine.TrainState) -> np.ndarray:
        scores = np.full(len(names), np.nan)
        for member in np.flatnonzero(validated[fold_of]).tolist():
            chosen, weights = folds[fold_of[member]].validation, weights_of(state, member)
            scores[member] = _validation_loss(network, weights, clips, labels, chosen)
        by_fold = scores.reshape(len(folds), len(trials))
        by_fold[~validated] = by_fold[validated].mean(axis=0)
        return scores

    stage = engine.Stage(
        "classify",
        engine.gradient_step(_loss(config, network, trials), optimizer),
        pipeline.stream(plan, steps),
        steps,
        validate=validate,
        validate_every=max(plan.steps_per_epoch, -(-steps // _VALIDATIONS)),
        patience=settings.patience,
        prepare=None if hz is None else _augmentation(config, hz, fixed["scaler"]["floor"][0]),
    )
    state = engine.initial_state(init, optimizer, constants)
    outcome = engine.run(stage, state, constants, names=names, workdir=workdir)

    scores = np.where(outcome.diverged_at < 0, outcome.score, np.inf).reshape(len(folds), -1)
    best = scores.argmin(axis=1) + np.arange(len(folds)) * len(trials)
    for member in best[outcome.diverged_at[best] >= 0]:
        raise InputError(
            f"classify: {names[member]} diverged at step {outcome.diverged_at[member]}; "
            "lower train.learning_rate"
        )
    outcomes["classify"] = outcome._replace(
        losses=outcome.losses[:, best], validations=outcome.validations[:, best]
    )
    return Trained(
        weights=[weights_of(outcome.state, member) for member in best],
        settings=[trials[m % len(trials)] | {"step": int(outcome.kept_at[m])} for m in best],
        outcomes=outcomes,
        validation_steps=stage.validation_steps,
    )
