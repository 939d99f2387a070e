"""The thesis's Tables 5.2 and 5.3: holds recordings out, pairs them with images, and compares."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaffect.data import cache, digits, manifest, modalities, pooling, sources
from jaffect.data.paired import PARTS, Paired
from jaffect.errors import InputError
from jaffect.report.page import Section
from jaffect.tasks import settings
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.ima import experiment, holding_out, scoring, study
from jaffect.tasks.ima.training import Trainer

_SPLITS = ("take", "speaker", "given")
_HELD_OUT_SHARE = 0.1


class Corpora(NamedTuple):
    """`takes` has each recording's take; `notes` are for the report."""

    images: digits.Images
    speech: digits.Speech
    takes: np.ndarray
    notes: list[str]


class Prepared(NamedTuple):
    """One split's pairs. `held_out` lists the takes or speakers in each part."""

    data: Paired
    split: holding_out.Split
    truth: scoring.Truth
    files: np.ndarray
    speakers: np.ndarray
    held_out: dict[str, list[str]]


def _takes(table: Any) -> np.ndarray:
    """Where a corpus has fewer than three, the n-th recordings of all digits make up a take."""
    takes, labels = table.text("take"), table.labels("label")
    if len(set(takes)) < 3:
        for label in sorted(set(labels)):
            takes[labels == label] = (
                np.random.default_rng(0).permutation(np.sum(labels == label)).astype(str)
            )
    return takes


def read(config: Any, paths: Sequence[Path]) -> Corpora:
    if absent := [path for path in paths if not path.exists()]:
        raise InputError(f"{absent[0]} does not exist")
    pictured = [path for path in paths if digits.holds_images(path)]
    spoken = [path for path in paths if path not in pictured]
    if len(pictured) != 1 or not spoken:
        raise InputError(
            "ima_digits needs one --data with MNIST's images, and another with spoken digits: for "
            "example, --data=tfds:mnist --data=tfds:spoken_digit"
        )
    images, notes = digits.read_images(pictured[0]), list[str]()
    order = np.random.default_rng(0).permutation(len(images.test))
    kept = np.sort(order[: round(config.image_share * len(order))])
    rows = sources.labelled(spoken, notes)
    takes = np.concatenate([_takes(sources.table(path, manifest.SPELLINGS)) for path in spoken])
    return Corpora(
        digits.Images(*(x[kept] for x in images)), digits.read_speech(rows), takes, notes
    )


def _spoken_parts(corpora: Corpora, by: str, seed: int) -> tuple[np.ndarray, np.ndarray, str]:
    """Each recording's part and what it is held out with, and the split in words."""
    rows = corpora.speech.rows
    speakers = np.array([row.speaker for row in rows], object)
    if by == "take":  # The first tenth tests, as in FSDD's own split.
        order = sorted(set(corpora.takes), key=lambda x: re.sub(r"\d+", lambda n: n[0].zfill(9), x))
        count = max(1, round(_HELD_OUT_SHARE * len(order)))
        test, validation = (np.isin(corpora.takes, order[at : at + count]) for at in (0, count))
        return validation + 2 * test, corpora.takes, "by take, so NOT speaker-independent"
    given = np.array([row.split if by == "given" else "" for row in rows], object)
    if by == "given" and not ("test" in given and set(given) <= set(PARTS)):
        raise InputError("splits=given needs every recording marked train, validation or test")
    if by == "speaker" and len(set(speakers) - {""}) < 3:
        raise InputError("a split by speaker needs three speakers; use --config.splits=take")
    files = np.array([row.file for row in rows], object)
    split = holding_out.make(given, speakers, files, 0.2, seed)
    return split.parts, split.groups, split.description.replace("group", "speaker")


def prepare(config: Any, corpora: Corpora, by: str) -> Prepared:
    parts, units, description = _spoken_parts(corpora, by, config.seed)
    noise = (config.noise, config.noise_share, config.seed)
    pairs = digits.pair(corpora.images, corpora.speech, parts, *noise)
    rows, clips = corpora.speech.rows, pairs.data.index[:, 1]
    files = np.array([*(row.file for row in rows), "noise"], object)[pairs.recordings]
    speakers = np.array([*(row.speaker for row in rows), ""], object)[pairs.recordings]
    truth = scoring.Truth(modalities.as_text(pairs.digits), pairs.noise.astype(np.float32), clips)
    held_out = holding_out.Split(parts, units, "").as_json()
    if by != "take":
        description += f" (test: {', '.join(held_out['test'][:8])})"
    split = holding_out.Split(pairs.parts, clips, f"{description}; intervals resample recordings")
    return Prepared(pairs.data, split, truth, files, speakers, held_out)


def schema(corpora: Corpora) -> dict[str, Any]:
    image = {
        "likelihood": "bernoulli",
        "shape": list(corpora.images.pixels.shape[1:]),
        "bytes": True,
    }
    size = len(pooling.middle(corpora.speech.cepstra[0]))
    speech = {"likelihood": "gaussian", "shape": [size], "bytes": False, "features": pooling.MIDDLE}
    return {"image": image, "speech": speech}


def train(config: Any, paths: list[Path], workdir: Path) -> workdirs.Result:
    study.check(config)
    settings.one_of(config, "noise", digits.NOISES)
    for by in config.splits:
        settings.one_of({"splits": by}, "splits", _SPLITS)
    corpora = read(config, paths)
    described = schema(corpora)
    networks = study.modalities(config, described)
    prepared = {by: prepare(config, corpora, by) for by in dict.fromkeys(config.splits)}
    (main, first), *_ = prepared.items()

    def work() -> dict[str, Any]:
        from jaffect.tasks.ima import reporting  # Plotting is slow to import.

        summary = [f"{len(first.data):,} pairs of images and spoken digits. Noise: {config.noise}."]
        parts, curves, others = [], dict[str, np.ndarray](), {}
        for by, own in prepared.items():
            rows = (own.split["train"], own.split["validation"])
            trainer = Trainer(config, networks, own.data, *rows, workdir, f"{by}_" * (by != main))
            findings = study.run(trainer, own.split, own.truth, whole=by == main)
            summary += study.summary(findings)
            if by != main:
                others[by] = findings.scores
                parts.append(
                    Section(
                        f"Split: {by}", own.split.description, reporting.all_tables(findings.scores)
                    )
                )
                continue
            scores, scored, curves = findings.scores, own.split.scored, trainer.curves
            taught = (own.speakers[~scored], own.data.subset(~scored))
            experiment.save(workdir, "ima_digits", findings.network, described, *taught)
            study.write_predictions(workdir, findings, own.files[scored], own.speakers[scored])
            parts += reporting.results(findings)
        summary += corpora.notes
        title = f"IMA on {', '.join(path.name for path in paths)}"
        reporting.write(workdir, title, summary, parts, config, curves)
        return {"summary": summary} | scores | {"other_splits": others}

    sounds = np.array(cache.digests(corpora.speech.rows), object)
    data = modalities.fingerprint(*corpora.images, sounds, first.data.index, first.speakers)
    identity = {"config": config.to_dict(), "data": data}
    return workdirs.run_once(
        workdir, identity, paths, work, [p.held_out for p in prepared.values()]
    )
