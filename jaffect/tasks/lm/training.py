"""Trains a model, its baseline and their grids together, from one seed and on the same batches."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaffect import engine
from jaffect.data import pipeline
from jaffect.data.text.streams import Disguise, Stream
from jaffect.engine.devices import Tree
from jaffect.engine.steps import Batch, Optimizer
from jaffect.errors import InputError
from jaffect.models import language_loss
from jaffect.models.language import LanguageModel
from jaffect.tasks import optimizers
from jaffect.tasks.lm.network import TERMS, Network

_SGD_CLIP = 5.0
_VALIDATIONS = (4, 12)  # One an epoch, within these limits.


class Member(NamedTuple):
    system: str
    strength: float
    shrinkage: float
    learning_rate: float
    dropout: float

    @property
    def name(self) -> str:
        return "{}_beta{:g}_shrink{:g}_rate{:g}_drop{:g}".format(*self)


class Trained(NamedTuple):
    """A stage's members, and what became of each. Validation scores are nats for each token."""

    members: list[Member]
    networks: list[Network]
    outcome: engine.Outcome
    validation_steps: list[int]

    def best(self, system: str) -> int:
        """The member of `system` with the lowest validation perplexity."""
        own = [i for i, member in enumerate(self.members) if member.system == system]
        if not np.isfinite(self.outcome.score[own]).any():
            raise InputError(f"{system} diverged; lower --config.train.learning_rate")
        return own[self.outcome.score[own].argmin()]


def grid(settings: Any, terms: Mapping[str, Any]) -> list[Member]:
    """Every combination, for each system and the settings of its term; None for the baseline."""
    rest = settings.learning_rate, settings.dropout
    own = {name: (t.strength, t.shrinkage) if t else ([0.0], [0.0]) for name, t in terms.items()}
    return [
        Member(system, *point)
        for system in terms
        for point in itertools.product(*map(dict.fromkeys, (*own[system], *rest)))
    ]


def optimizer(settings: Any, steps: int, epoch_steps: float) -> Optimizer:
    """AdamW; or the SGD of Zaremba et al. (2014), whose rate halves after `steady_epochs`."""
    if settings.optimizer == "adam":
        return optimizers.build(settings, steps)

    def sgd(constants: Tree) -> optax.GradientTransformation:
        def rate(step: Array) -> Array:
            halvings = jnp.maximum(0, step // epoch_steps + 1 - settings.steady_epochs)
            return constants["learning_rate"] * 0.5**halvings

        return optax.chain(
            optax.scale(settings.window),  # Their loss is a sum over the window's steps.
            optax.clip_by_global_norm(_SGD_CLIP),
            optax.add_decayed_weights(settings.weight_decay),
            optax.scale_by_learning_rate(rate),
        )

    return sgd


def constants(members: Sequence[Member], seed: int, categories: np.ndarray, tokens: int) -> Tree:
    numbers = ("strength", "learning_rate", "dropout")
    shared = {"seed": np.int32(seed), "momentum": np.float32(0.9), "categories": categories}
    return engine.stack(
        [
            {name: np.float32(getattr(member, name)) for name in numbers}
            | {"penalty": np.float32(member.shrinkage / tokens)}
            | {"control": np.bool_(member.system == "control"), **shared}
            for member in members
        ]
    )


def _network(model: LanguageModel, params: Tree, member: Member, categories: Any) -> Network:
    if member.system == "baseline":  # It trained with a strength of zero.
        params = {name: own for name, own in params.items() if name != "affect"}
    weights = {"params": params, "categories": categories}
    return Network(model.clone(term=TERMS[member.system]), weights, member.strength)


def train(
    config: Any,
    model: LanguageModel,
    members: list[Member],
    streams: Sequence[Stream],
    categories: np.ndarray,
    initial: Mapping[str, Tree],
    workdir: Path,
) -> Trained:
    """Runs one stage on the (train, validation) `streams`.

    `initial` has the parameters that each system starts from; those that it lacks start at random,
    but for b, which starts as the words' log-frequencies.
    """
    settings, (stream, held_out), count = config.train, streams, len(members)
    rows = min(settings.batch_size, math.ceil(len(stream.word) / settings.window))
    epoch_steps = len(stream.word) / (rows * settings.window)
    steps = max(math.ceil(settings.epochs * epoch_steps), settings.least_steps, 1)
    steps = min(steps, settings.most_steps or steps)
    controlled = any(member.system == "control" for member in members)
    shuffled = [own.shuffled(config.seed) for own in streams] if controlled else []
    disguised = model.term == "speech" and config.speech.disguise
    disguise = Disguise(stream, config.seed) if disguised else None

    def batch_at(step: int) -> Batch:
        at = stream.training_positions(rows, settings.window, step)
        weight = np.ones((count, rows), np.float32)
        own = engine.own_rows(weight)
        batch = stream.window(at[own]) | {"weight": weight}
        if disguise:
            batch["speech"] = disguise(batch["speech"], at, step, own)
        return batch | ({"shuffled": shuffled[0].window(at[own])["speech"]} if controlled else {})

    def networks(state: engine.TrainState) -> list[Network]:
        each = [jax.tree.map(lambda x, i=i: x[i], state.params) for i in range(count)]
        return [_network(model, *pair, categories) for pair in zip(each, members, strict=True)]

    def validate(state: engine.TrainState) -> np.ndarray:
        own = [shuffled[1] if member.system == "control" else held_out for member in members]
        pairs = zip(networks(state), own, strict=True)
        return np.array([network.losses(s).mean(dtype=np.float64) for network, s in pairs])

    build, own = (
        optimizer(settings, steps, epoch_steps),
        constants(members, config.seed, categories, len(stream.word)),
    )
    features = stream.speech.shape[1] if stream.speech is not None else 0
    state = engine.initial_state(lambda key, _: model.initial(key, features), build, own)
    counts = np.bincount(stream.word, minlength=model.words) + 1
    random = engine.select(state.params, 0) | {"bias": np.log(counts / counts.mean(), dtype="f")}
    starts = [random | initial.get(member.system, {}) for member in members]
    state = state._replace(params=engine.stack(starts))

    speech_dropout = config.speech.dropout if model.term == "speech" else 0.0
    loss = language_loss.build(model, settings.forgetting, speech_dropout)
    stage = engine.Stage(
        name="speech" if model.term == "speech" else "text",
        step=engine.gradient_step(loss, build),
        batches=pipeline.stream(batch_at, steps),
        steps=steps,
        validate=validate,
        validate_every=math.ceil(steps / np.clip(round(steps / epoch_steps), *_VALIDATIONS)),
        patience=_VALIDATIONS[1],  # No member stops early, and each keeps its best state.
        steps_per_call=16,
        members_at_once=16,
        checkpoint_seconds=120.0,
    )
    carry, names = engine.stack([model.start(rows)] * count), [member.name for member in members]
    outcome = engine.run(stage, state, own, carry=carry, names=names, workdir=workdir)
    kept = networks(outcome.state)
    return Trained(members, kept, outcome._replace(state=None), stage.validation_steps)
