"""Trains every fold's networks as members: the search, early stopping, and then the retraining."""

import collections
import dataclasses
import functools
import itertools
import math
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect import engine
from jaffect.data import pipeline
from jaffect.data.splits import Fold
from jaffect.engine.devices import Tree
from jaffect.errors import InputError
from jaffect.models import convolution, faces, qda
from jaffect.models.action_units import MEMBERS_AT_ONCE, Network
from jaffect.models.noise import Noise
from jaffect.tasks import optimizers
from jaffect.tasks.au.subjects import CENTRED, Recogniser, Subjects

_RATES = ("learning_rate", "weight_decay", "momentum")
_MOST_VALIDATED = 4096


class Member(NamedTuple):
    """One network to train. `settings` are a trial's, with the `steps` to take."""

    name: str
    kind: str
    train: np.ndarray
    validation: np.ndarray
    settings: dict[str, Any]


class Trained(NamedTuple):
    """A member's result. `losses` is by step, and `validations` is `[(step, loss), 2]`."""

    member: Member
    recogniser: Recogniser
    score: float
    kept_at: int
    losses: np.ndarray
    validations: np.ndarray


def trials(config: Any) -> list[dict[str, Any]]:
    """The settings to try. Only shapes that fit the crops are drawn."""
    ranges = {name: (config.train[name],) for name in _RATES}
    ranges |= {name: (config.network[name],) for name in ("kernel", "pool")}
    ranges = {name: config.search[name] for name in ranges} if config.search.trials else ranges
    shapes = itertools.product(ranges.pop("kernel"), ranges.pop("pool"))
    fitting = [shape for shape in shapes if convolution.output_side(config.faces.side, *shape) > 0]
    if not fitting:
        raise InputError(
            f"two stages of this kernel and pool leave nothing of {config.faces.side} pixels"
        )
    drawn = engine.random_search(
        ranges | {"shape": fitting}, config.search.trials or 1, config.seed
    )
    return [
        dict(zip(("kernel", "pool"), trial.pop("shape"), strict=True)) | trial for trial in drawn
    ]


def _step(config: Any, network: Network, optimizer: engine.steps.Optimizer) -> engine.steps.Step:
    def loss(params: Tree, carry: None, batch: Tree, own: Tree, key: Array) -> tuple:
        noise = Noise(key, batch["row"])
        inputs = network.inputs(batch["crops"], own["centred"] * batch["references"], own["mean"])
        inputs = faces.augment(inputs, noise, **config.augment)
        losses = network.training_losses(
            params, inputs, batch["labels"], noise, config.train.dropout
        )
        return losses @ batch["weight"], batch["weight"].sum(), carry

    update = engine.gradient_step(loss, optimizer)

    def step(state: Tree, carry: None, batch: Tree, own: Tree, key: Array) -> tuple:
        """A member that has taken its steps gets no more rows, and must then stand still."""
        moved, carry, value = update(state, carry, batch, own, key)
        taught = engine.total(batch["weight"].sum()) > 0
        return jax.tree.map(functools.partial(jnp.where, taught), moved, state), carry, value

    return step


@dataclasses.dataclass(frozen=True, eq=False)
class Trainer:
    """Fits networks to `labels`, `[rows, units]`, of the faces in `subjects`."""

    config: Any
    subjects: Subjects
    labels: np.ndarray
    workdir: Path | None = None

    def _network(self, kernel: int, pool: int) -> Network:
        shape, normalise = self.config.network, self.config.normalise
        sizes = tuple(shape.filters), kernel, pool, shape.hidden
        return Network(
            self.labels.shape[1], self.config.head, *sizes, normalise.contrast, normalise.variance
        )

    def _batches(self, members: Sequence[Member], masks: np.ndarray) -> Any:
        """Shuffled epochs of all the members' rows. Each member's weights pick its own."""
        rows, size = np.flatnonzero(masks.any(axis=0)), self.config.train.batch_size
        last = np.array([[member.settings["steps"]] for member in members])

        @functools.lru_cache(maxsize=4)
        def order(epoch: int) -> np.ndarray:
            shuffled = np.random.default_rng([self.config.seed, epoch]).permutation(rows)
            return np.resize(shuffled, (math.ceil(len(rows) / size), size))

        def batch_at(step: int) -> dict[str, np.ndarray]:
            epoch, place = divmod(step, math.ceil(len(rows) / size))
            chosen = order(epoch)[place]
            weight = (masks[:, chosen] & (step < last)).astype(np.float32)
            chosen = chosen[engine.own_rows(weight)]
            crops, references = self.subjects.batch(chosen, CENTRED)
            return {
                "crops": crops,
                "references": references,
                "labels": self.labels[chosen],
                "weight": weight,
            }

        return pipeline.stream(batch_at, int(last.max()))

    def _validation_loss(self, recogniser: Recogniser, validation: np.ndarray) -> float:
        if not len(rows := np.flatnonzero(validation)):
            return math.nan
        rows = rows[:: math.ceil(len(rows) / _MOST_VALIDATED)]
        logits, _ = recogniser.outputs(self.subjects, rows)
        return float(recogniser.network.losses(logits, self.labels[rows]).mean())

    def _run_alike(self, name: str, members: Sequence[Member], schedule: int) -> list[Trained]:
        settings, first = self.config.train, members[0].settings
        network, kinds = self._network(first["kernel"], first["pool"]), [m.kind for m in members]
        masks = np.stack([member.train for member in members])
        constants = {key: np.array([m.settings[key] for m in members], "f") for key in _RATES} | {
            "seed": np.full(len(members), self.config.seed, np.int32),
            "centred": np.equal(kinds, CENTRED).astype(np.float32),
            "mean": self.subjects.global_means(masks, kinds, network.contrast),
        }

        def optimizer(own: Tree) -> Any:
            own_decay = types.SimpleNamespace(
                optimizer=settings.optimizer, weight_decay=own["weight_decay"]
            )
            return optimizers.build(own_decay, schedule)(own)

        def recogniser(state: engine.TrainState, i: int) -> Recogniser:
            weights = {"params": engine.select(state.params, i), "mean": constants["mean"][i]}
            return Recogniser(kinds[i], network, weights)

        def validate(state: engine.TrainState) -> np.ndarray:
            own = [(recogniser(state, i), member.validation) for i, member in enumerate(members)]
            return np.array(list(itertools.starmap(self._validation_loss, own)))

        validated = any(member.validation.any() for member in members)
        stage = engine.Stage(
            name,
            _step(self.config, network, optimizer),
            self._batches(members, masks),
            max(member.settings["steps"] for member in members),
            validate=validate if validated else None,
            validate_every=settings.validate_every * validated,
            patience=settings.patience * validated,
            members_at_once=MEMBERS_AT_ONCE,
        )
        side = self.config.faces.side
        state = engine.initial_state(lambda key, _: network.init(key, side), optimizer, constants)
        names = [f"{member.name}_{member.kind}" for member in members]
        done = engine.run(stage, state, constants, names=names, workdir=self.workdir)
        if not validated and (step := done.diverged_at.max()) >= 0:
            who = names[done.diverged_at.argmax()]
            raise InputError(f"{name}: {who} diverged at step {step}; lower train.learning_rate")
        scores = np.where(done.diverged_at < 0, done.score, np.inf).tolist()
        curves = [np.column_stack([stage.validation_steps, own]) for own in done.validations.T]
        results: Any = zip(
            members, scores, done.kept_at.tolist(), done.losses.T, curves, strict=True
        )
        return [
            Trained(own, recogniser(done.state, i), *rest) for i, (own, *rest) in enumerate(results)
        ]

    def _run(self, name: str, members: Sequence[Member], schedule: int) -> list[Trained]:
        """Members of one shape train together."""
        shapes, found = collections.defaultdict(list), dict[int, Trained]()
        for i, member in enumerate(members):
            shapes["{kernel}_{pool}".format(**member.settings)].append(i)
        for shape, alike in shapes.items():
            stage = f"{name}_{shape}" if len(shapes) > 1 else name
            found |= zip(
                alike, self._run_alike(stage, [members[i] for i in alike], schedule), strict=True
            )
        return [found[i] for i in range(len(members))]

    def _searched(self, name: str, members: list[Member], steps: int) -> list[Trained]:
        """For each member, the trial that validates best. One with no validation rows gets the
        trial that is best on average for the others of its kind, and their median step."""
        options = [trial | {"steps": steps} for trial in trials(self.config)]
        able = [member for member in members if member.validation.any() and member.train.any()]
        tried = [
            member._replace(name=f"{member.name}_trial_{i}", settings=option)
            for member in able
            for i, option in enumerate(options, 1)
        ]
        results = iter(self._run(f"{name}_search", tried, steps))
        own = {member[:2]: list(itertools.islice(results, len(options))) for member in able}
        chosen = []
        for member in members:
            peers = (
                [own[member[:2]]]
                if member[:2] in own
                else [r for key, r in own.items() if key[1] == member.kind]
            )
            if not peers:
                raise InputError(f"{member.name} has too few subjects to validate on")
            scores = np.mean([[trial.score for trial in peer] for peer in peers], axis=0)
            if np.isinf(scores.min()):
                raise InputError(f"{member.name}: every trial diverged; lower the learning rate")
            best = sorted((peer[scores.argmin()] for peer in peers), key=lambda one: one.kept_at)
            chosen.append(best[len(best) // 2])
        return chosen

    def _with_head(self, trained: Trained) -> Trained:
        if self.config.head != "qda":
            return trained
        rows, recogniser = np.flatnonzero(trained.member.train), trained.recogniser
        _, shared = recogniser.outputs(self.subjects, rows)
        fitted = qda.fit(shared, self.labels[rows], **self.config.qda)._asdict()
        head = {"qda": {name: array.astype(np.float32) for name, array in fitted.items()}}
        return trained._replace(
            recogniser=dataclasses.replace(recogniser, weights=recogniser.weights | head)
        )

    def fit(
        self, name: str, folds: dict[str, Fold], kinds: Sequence[str]
    ) -> dict[str, dict[str, Trained]]:
        """By fold and kind, a network that is trained on the fold's train and validation rows.

        A fold in which no subject has a mean gets no network that needs one.
        """
        settings, coded = self.config.train, (self.labels >= 0).any(axis=1)
        usable = {kind: self.subjects.rows(kind) & coded for kind in kinds}
        members = [
            Member(key, kind, fold.train & usable[kind], fold.validation & usable[kind], {})
            for key, fold in folds.items()
            for kind in kinds
            if ((fold.train | fold.validation) & usable[kind]).any()
        ]
        whole = [
            m._replace(train=m.train | m.validation, validation=m.train & False) for m in members
        ]
        rows = max(member.train.sum() for member in whole)
        steps = min(settings.steps, math.ceil(settings.most_epochs * rows / settings.batch_size))
        chosen = [trials(self.config)[0] | {"steps": steps}] * len(members)
        curves = [np.empty(0)] * len(members)
        if self.config.search.trials or settings.patience:
            best = self._searched(name, members, steps)
            chosen = [one.member.settings | {"steps": one.kept_at} for one in best]
            curves = [one.validations for one in best]
        whole = [member._replace(settings=own) for member, own in zip(whole, chosen, strict=True)]
        found: dict[str, dict[str, Trained]] = {key: {} for key in folds}
        for trained, curve in zip(self._run(name, whole, steps), curves, strict=True):
            member = trained.member
            found[member.name][member.kind] = self._with_head(trained._replace(validations=curve))
        return found
