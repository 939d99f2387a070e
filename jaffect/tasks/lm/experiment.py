"""The whole experiment: a model and its baseline, trained alike and compared on held-out text."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np

from jaffect.data.text import splitting, tokens
from jaffect.data.text.corpus import Text
from jaffect.engine.devices import Tree
from jaffect.errors import InputError
from jaffect.models.products import PRECISIONS
from jaffect.tasks import optimizers, saved, settings
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.lm import evaluation, generation, preparation, study, training
from jaffect.tasks.lm.model import TextModel
from jaffect.tasks.lm.network import TERMS, Network

_log = logging.getLogger(__name__)

_LIMITS = {
    "vocabulary": (3, 200_000),
    "shares": (1e-3, 1000),
    "size": (1, 4096),
    "hidden": (1, 4096),
    "layers": (1, 8),
    "batch_size": (1, 4096),
    "window": (1, 512),
    "validation_tokens": (1000, 2**30),
    "learning_rate": (1e-9, 100),
    "dropout": (0, 0.95),
    "forgetting": (0, 1),
    "strength": (0, 100),
    "strengths": (0, 100),
    "sentences": (1, 100_000),
}


def _check(config: Any) -> None:
    settings.within(config, _LIMITS)
    settings.one_of(config.text, "tokens", tokens.MODES)
    settings.one_of(config.split, "by", splitting.WAYS)
    settings.one_of(config.train, "optimizer", optimizers.NAMES)
    settings.one_of(config.train, "precision", PRECISIONS)
    if len(config.split.shares) != 3:
        raise InputError("split.shares takes three numbers: train, validation and test")


def _seed_model(config: Any) -> TextModel | None:
    """The model to fine-tune. Its shape and its way of splitting words replace the config's."""
    if not config.initial:
        return None
    description, weights = saved.read(config.initial)
    if description["task"] != "lm":
        raise InputError(f"{config.initial} is not a language model, so it cannot be fine-tuned")
    seed = TextModel(description, weights)
    config.text.tokens, config.text.vocabulary = description["tokens"], len(seed.vocabulary)
    for name, value in settings.flatten(description["shape"]):
        section, key = name.split(".")
        if section in config:
            config[section][key] = value
    return seed


def _stages(config: Any) -> dict[str, dict[str, Any]]:
    """Each system's settings for its term, by the term of the model that it trains in."""
    if "affect" not in config:
        return {"": {"baseline": None}}
    stages: dict[str, Any] = {"affect": {"baseline": None, "affect_lm": config.affect}}
    if "speech" in config:
        systems = ("speech_lm", "control") if config.speech.control else ("speech_lm",)
        stages["speech"] = dict.fromkeys(systems, config.speech)
    return stages


def _starts(seed: TextModel | None) -> dict[str, Tree]:
    """Each system goes on from its like in the seed model, or else from the seed's baseline."""
    if not seed:
        return {}
    known = seed.weights["systems"]
    alike = {system: "speech_lm" if system == "control" else system for system in TERMS}
    return {system: known.get(own, known["baseline"]) for system, own in alike.items()}


def _grid(stages: list[training.Trained]) -> list[dict[str, Any]]:
    return [
        member._asdict()
        | {"validation_perplexity": float(np.exp(score)) if score < 80 else None}
        | {"step": int(step), "chosen": i == stage.best(member.system)}
        for stage in stages
        for i, (member, score, step) in enumerate(
            zip(stage.members, stage.outcome.score, stage.outcome.kept_at, strict=True)
        )
    ]


def _fit(
    config: Any, texts: list[Text], untrained: TextModel, seed: TextModel | None, workdir: Path
) -> tuple[TextModel, dict[str, Network], list[training.Trained]]:
    """Trains on the first text and chooses on the second: the model, every system, the stages."""
    taught = untrained.stream(texts[0])
    held_out = untrained.stream(texts[1].thinned(config.train.validation_tokens))
    stages, networks = [], dict[str, Network]()
    for term, systems in _stages(config).items():
        own = [s if term == "speech" else s._replace(speech=None) for s in (taught, held_out)]
        members, categories = training.grid(config.train, systems), untrained.weights["categories"]
        module = untrained.module(term)
        stage = training.train(config, module, members, own, categories, _starts(seed), workdir)
        networks |= {system: stage.networks[stage.best(system)] for system in systems}
        stages.append(stage._replace(networks=[]))
    kept = {name: network for name, network in networks.items() if name != "control"}
    model = TextModel(
        untrained.description | {"strengths": {name: own.strength for name, own in kept.items()}},
        untrained.weights | {"systems": {n: own.weights["params"] for n, own in kept.items()}},
    )
    if "affect_lm" in kept:
        counts = np.bincount(taught.word, minlength=len(model.vocabulary))
        model.description["top_up"] = generation.top_up(model, counts)
    return model, networks, stages


def _notes(config: Any, train: Text, model: TextModel) -> list[str]:
    notes = list(train.notes)
    if config.initial:
        name = Path(config.initial).name
        notes.append(f"Fine-tuned from {name}, whose vocabulary and shape it keeps.")
    if "affect" in config:
        share = np.mean(model.lexicon.categories(train.types)[train.tokens] > 0)
        notes.append(f"The {model.lexicon.name} lexicon has {share:.1%} of the training tokens.")
    return [*notes, *([config.note] if config.note else [])]


def _test(
    config: Any,
    parts: preparation.Parts,
    model: TextModel,
    networks: dict[str, Network],
    workdir: Path,
) -> dict[str, Any]:
    text = dataclasses.replace(parts.texts[2], notes=_notes(config, parts.texts[0], model))
    stream = model.stream(text)
    losses = {
        name: network.losses(stream.shuffled(config.seed) if name == "control" else stream)
        for name, network in networks.items()
    }
    return evaluation.record(model, text, stream, losses, parts.groups, parts.protocol, workdir)


def train(config: Any, paths: list[Path], workdir: Path) -> workdirs.Result:
    _check(config)
    seed = _seed_model(config)
    features = {"kind": config.speech.features} if "speech" in config else None
    features = features and ((seed and seed.description["features"]) or features)
    parts = preparation.split(preparation.read(paths, config.text.tokens, features), config.split)
    if seed:
        evaluation.refuse_training_text(parts.texts[2], seed)
    untrained = preparation.untrained(config, parts, seed)
    start = untrained.digest + (seed.digest if seed else "")
    identity = {"config": config.to_dict(), "data": parts.fingerprint, "start": start}

    def work() -> dict[str, Any]:
        from jaffect.tasks.lm import reporting  # Plotting is slow to import.

        _log.info("Training on %d tokens. Split: %s", len(parts.texts[0].tokens), parts.protocol)
        model, networks, stages = _fit(config, parts.texts, untrained, seed, workdir)
        saved.save(workdir / "model", "lm", model.description, model.weights)
        _log.info("Scoring the test text")
        found = _test(config, parts, model, networks, workdir) | {"grid": _grid(stages)}
        best = {
            row["system"]: row["validation_perplexity"] for row in found["grid"] if row["chosen"]
        }
        for system, perplexity in best.items():
            found["systems"][system]["validation_perplexity"] = perplexity
        found["validation"] = {"perplexity": best[model.system]}
        if model.system == "affect_lm":
            _log.info("Generating sentences at each strength")
            found["study"] = study.run(model, config.study, config.seed, workdir)
        _log.info("Writing the report")
        reporting.write(workdir, paths, found, reporting.of_training(config, model, found, stages))
        return found

    return workdirs.run_once(workdir, identity, paths, work, [parts.names])
