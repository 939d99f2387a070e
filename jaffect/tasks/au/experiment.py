"""The whole experiment: folds by subject, the final model, and each domain against the others."""

import dataclasses
import functools
import itertools
import logging
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl

from jaffect.data import face_sets, pictures
from jaffect.data.face_sets import Coded
from jaffect.data.splits import Fold, Splits
from jaffect.errors import InputError
from jaffect.models import action_units
from jaffect.tasks import optimizers, saved, settings
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.au import folds, scoring, subjects, training
from jaffect.tasks.au.scoring import Tested
from jaffect.tasks.au.subjects import CENTRED, SINGLE
from jaffect.tasks.au.training import Trained, Trainer

_log = logging.getLogger(__name__)

_LIMITS = {
    "example_crops": (0, 12),
    "present_from": (0, 5),
    "side": (20, 128),
    "ready_up_to": (0, pictures.LONGEST_SIDE),
    "contrast": (0, 64),
    "filters": (1, 512),
    "kernel": (1, 31),
    "pool": (1, 4),
    "hidden": (1, 1024),
    "shrinkage": (1e-6, 1),
    "pooling": (0, 1),
    "folds": (2, 1000),
    "validation_share": (0.01, 0.9),
    "steps": (1, 10**6),
    "most_epochs": (1e-3, 1e9),
    "batch_size": (1, 4096),
    "momentum": (0, 0.9999),
    "dropout": (0, 0.95),
    "validate_every": (1, 10**6),
    "shift": (0, 16),
    "zoom": (0, 0.5),
    "trials": (0, 1000),
}
_MOST_NETWORKS = 5000


def _check(config: Any) -> None:
    settings.within(config, _LIMITS)
    settings.one_of(config, "head", action_units.HEADS)
    settings.one_of(config, "split.protocol", folds.PROTOCOLS)
    settings.one_of(config, "train.optimizer", optimizers.NAMES)
    if len(config.network.filters) != 2:
        raise InputError("network.filters takes a count for each of the two stages, as in 70,10")
    training.trials(config)


def _learnable(data: Coded) -> Coded:
    """Without the units that are never present, or never absent."""
    seen = data.labels[data.faces.found]
    kept = (seen == 0).any(axis=0) & (seen == 1).any(axis=0)
    others = ", ".join(scoring.names(list(itertools.compress(data.units, ~kept))))
    if not kept.any():
        raise InputError(f"no unit is both present and absent in the data ({others})")
    labels, notes = data.labels[:, kept], list(data.notes)
    notes += [f"Left out {others}: never present, or never absent."] if others else []
    if uncoded := np.sum((labels < 0).all(axis=1) & data.faces.found):
        notes.append(f"{uncoded} rows have no coded unit, and serve only their subjects' means.")
    return Coded(data.faces, list(itertools.compress(data.units, kept)), labels, notes)


def _tested(
    trainer: Trainer,
    units: list[str],
    groups: np.ndarray,
    tests: list[tuple[dict[str, Trained], np.ndarray]],
) -> Tested:
    """Each fold's networks on its mask of rows."""
    parts, answers, centred = [np.flatnonzero(test) for _, test in tests], [], []
    for (pair, _), own in zip(tests, parts, strict=True):
        recognisers = {kind: trained.recogniser for kind, trained in pair.items()}
        answers.append(subjects.answers(recognisers, trainer.subjects, own))
        centred.append(trainer.subjects.rows(CENTRED)[own] & (CENTRED in pair))
    rows = np.concatenate(parts)
    order = rows.argsort()
    return Tested(
        trainer.subjects.faces,
        units,
        rows[order],
        np.repeat(np.arange(1, len(parts) + 1), list(map(len, parts)))[order],
        groups[rows[order]],
        trainer.labels[rows[order]],
        {
            kind: np.concatenate([own.get(kind, own[SINGLE]) for own in answers])[order]
            for kind in (SINGLE, CENTRED)
        },
        np.concatenate(centred)[order],
    )


def _cross_domain(
    trainer: Trainer, units: list[str], made: Splits, kinds: list[str], notes: list[str]
) -> list[dict[str, Any]]:
    """Table 3.3: networks that saw one domain, on each other one, for the units that both code."""
    table, labels, found = trainer.subjects.faces.table, trainer.labels, []
    domains, coded = table["domain"].to_numpy(str), (labels >= 0).any(axis=1)
    names = list(dict.fromkeys(domains[coded & (domains != "")].tolist()))
    if len(names) > scoring.MOST_DOMAINS:
        notes.append(f"No cross-domain table: the limit is {scoring.MOST_DOMAINS} domains.")
    if not 1 < len(names) <= scoring.MOST_DOMAINS:
        return []
    persons = table.assign(group=made.groups).groupby(["source", "group"]).ngroup().to_numpy()
    for i, source in enumerate(names):
        known = coded & (domains == source)
        if len(set(made.groups[known & trainer.subjects.faces.found])) < 2:
            notes.append(f"{source} has too few subjects to be trained on alone.")
            continue
        fold = folds.with_validation(known, ~known, made.groups, trainer.config, i)
        pair = trainer.fit(f"domain_{i + 1}", {"all": fold}, kinds)["all"]
        learnt = (labels[known] == 0).any(axis=0) & (labels[known] == 1).any(axis=0)
        for target in (name for name in names if name != source):
            own = (domains == target) & (labels[:, learnt] >= 0).any(axis=1)
            if (seen := own & np.isin(persons, persons[known])).any():
                notes.append(
                    f"{source} to {target}: left out {seen.sum()} rows of subjects in both."
                )
            if not (test := own & ~seen).any():
                continue
            if shared := np.intersect1d(made.groups[test], made.groups[known]).tolist():
                notes.append(
                    f"{' and '.join(sorted([source, target]))} both name a subject {shared[0]}. If "
                    "those are the same people, "
                    "their cross-domain scores are not subject-independent."
                )
            tested = _tested(trainer, units, made.groups, [(pair, test)])
            tested = dataclasses.replace(tested, labels=np.where(learnt, tested.labels, -1))
            found.append({"trained_on": source, "tested_on": target, **tested.measured()})
    return found


def _save(folder: Path, config: Any, data: Coded, pair: dict[str, Trained], least: int) -> None:
    description = {
        "labels": scoring.names(data.units),
        "preprocessing": dict(config.faces) | {"least_pictures": least},
        "networks": {
            kind: dataclasses.asdict(own.recogniser.network) for kind, own in pair.items()
        },
        "present_from": config.present_from,
        "example_crops": config.example_crops,
        "training": {"groups": sorted(set(data.faces.text("subject")) - {""})},
    }
    weights = {kind: own.recogniser.weights for kind, own in pair.items()}
    crops = np.unique(data.faces.digests()[pair[SINGLE].member.train]).view("<u4")
    saved.save(folder, "au", description, weights | {"training_crops": crops})


def _work(
    config: Any, data: Coded, made: Splits, paths: list[Path], workdir: Path
) -> dict[str, Any]:
    from jaffect.tasks.au import reporting  # Plotting is slow to import.

    persons, units = subjects.people(data.faces), scoring.names(data.units)
    least = subjects.least_pictures(persons)
    persons = persons if config.normalise.subject_mean else np.full_like(persons, -1)
    people = subjects.Subjects.of(data.faces, persons, least, config.normalise.contrast)
    trainer, kinds = Trainer(config, people, data.labels, workdir), [SINGLE, CENTRED]

    everything = np.ones(len(data.faces), bool)
    named = {f"fold_{i}": fold for i, fold in enumerate(made.folds, 1)}
    _log.info("Training %d fold(s) and the final model: %s", len(named), made.description)
    trained = trainer.fit(
        "cnn", named | {"final": Fold(everything, ~everything, ~everything)}, kinds
    )
    _save(workdir / "model", config, data, trained["final"], least)

    tested = _tested(trainer, units, made.groups, [(trained[n], f.test) for n, f in named.items()])
    tested.write(workdir / "predictions.csv")
    notes = [*data.notes, *filter(None, [config.note])]
    crossed = _cross_domain(trainer, units, made, kinds, notes) if config.split.cross_domain else []
    found = scoring.measure(tested, made.unit, made.description, notes)
    chosen = {
        name: {kind: own.member.settings for kind, own in pair.items()}
        for name, pair in trained.items()
    }
    found |= {"cross_domain": crossed, "settings": chosen}
    _log.info("Writing the report")
    first = {kind: own.recogniser for kind, own in trained["fold_1"].items()}
    more = reporting.training_sections(config, trained)
    reporting.write(workdir, paths, found, tested, first, people, config.example_crops, more)
    return found


def train(config: Any, paths: list[Path], workdir: Path) -> workdirs.Result:
    _check(config)
    cropping = face_sets.Cropping(**config.faces)
    data = _learnable(face_sets.coded(paths, cropping, config.present_from))
    made = folds.make(data, config)
    if (count := 2 * len(made.folds) * (config.search.trials or 1)) > _MOST_NETWORKS:
        raise InputError(
            f"these folds and trials are {count:,} networks, and the limit is {_MOST_NETWORKS:,}; "
            "use --config.split.protocol=kfold, or fewer search.trials"
        )
    if not all(((fold.train | fold.validation) & data.faces.found).any() for fold in made.folds):
        raise InputError("a fold has no face to train on; the other subjects' pictures show none")
    identity = {"config": config.to_dict(), "data": scoring.fingerprint(data)}
    work = functools.partial(_work, config, data, made, paths, workdir)
    with threadpoolctl.threadpool_limits(1):  # Idle BLAS threads spin, and take the devices' cores.
        return workdirs.run_once(workdir, identity, paths, work, made.as_json())
