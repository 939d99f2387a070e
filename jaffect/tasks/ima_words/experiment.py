"""The thesis's Table 5.4 and Figure 5.7, and the importance of every word."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaffect.data import modalities, tables, words
from jaffect.data.paired import PARTS
from jaffect.errors import InputError, refuse_rows
from jaffect.report.page import Section, Table
from jaffect.tasks import settings
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.ima import experiment, holding_out, study
from jaffect.tasks.ima.training import Trainer
from jaffect.tasks.ima_words import model
from jaffect.tasks.ima_words.tokens import Tokens

_LISTED_WORDS, _LEAST_UTTERANCES = 25, 10
_MEASURES = {"signal_f1": "F1, affective", "f1": "F1, neutral", "mean_f1": "their mean"}


class _Prepared(NamedTuple):
    trainer: Trainer
    schema: dict[str, Any]


def _prepare(
    config: Any, tokens: Tokens, split: holding_out.Split, workdir: Path, prefix: str = ""
) -> _Prepared:
    """The vocabulary is that of the training rows."""
    counts = pd.Series(tokens.text[split["train"]]).value_counts()
    counts = counts[counts >= config.least_count].iloc[: config.most_words].sort_index()
    if len(counts) < 2:
        raise InputError(
            f"{len(counts)} word(s) are said {config.least_count} times in training; give more "
            "speech, or lower --config.least_count"
        )
    speech = tokens.speech
    schema: dict[str, Any] = {
        "word": {
            "likelihood": "categorical",
            "classes": counts.index.tolist(),
            "counts": counts.tolist(),
        },
        "voice": {
            "likelihood": "gaussian",
            "shape": [len(speech.columns)],
            "kind": speech.kind,
            "columns": speech.columns,
        },
    }
    data, contexts = (
        tokens.paired(schema["word"]["classes"]),
        tokens.stretches(config.longest_context),
    )
    # A critic must not score an utterance, or better a speaker, that it was trained on.
    groups = pd.factorize(split.groups, sort=True)[0]
    units = (
        groups
        if len(np.unique(groups[split["train"]])) >= 2 * config.critic.folds
        else tokens.utterance
    )
    rows = (split["train"], split["validation"])
    networks = study.modalities(config, schema)
    return _Prepared(
        Trainer(config, networks, data, *rows, workdir, prefix, units, contexts), schema
    )


def _split(tokens: Tokens, given: np.ndarray, test_share: float, seed: int) -> holding_out.Split:
    """Divides utterances, and gives every word the part of its own."""
    firsts = tokens.speech.offsets[:-1]
    groups = tokens.groups[firsts]
    split = holding_out.make(given[firsts], groups, groups, test_share, seed)
    named = any(row.speaker or row.session for row in tokens.speech.rows)
    description = split.description.replace("by row", "by utterance")
    if not named and description == "by group":
        description = "by utterance, as no speakers are named: NOT speaker-independent"
    return holding_out.Split(split.parts[tokens.utterance], tokens.groups, description)


def _word_lists(table: pd.DataFrame) -> Section:
    ends = {
        "Most important": table.head(_LISTED_WORDS),
        "Least important": table.tail(_LISTED_WORDS)[::-1],
    }
    lists = [
        Table([title, "Count", "Importance"], [[w, n, f"{y:.3f}"] for w, n, y in part.to_numpy()])
        for title, part in ends.items()
    ]
    text = (
        "A word is important if it says something about the voice of its utterance. That is affect "
        "only where affect is what varies. word_importance.csv lists every word."
    )
    return Section("Words", text, lists)


def train(config: Any, paths: list[Path], workdir: Path) -> workdirs.Result:
    study.check(config)
    settings.one_of(config, "features", [kind for kind in words.KINDS if kind != "none"])
    tokens = Tokens(speech := words.read(paths, config.features))
    if not speech.columns:
        raise InputError("the words have no voice features: give their audio, or numeric columns")
    if (count := len(speech.rows)) < _LEAST_UTTERANCES:
        raise InputError(f"the speech has {count} utterance(s), and needs {_LEAST_UTTERANCES}")
    given = tokens.fact("split")
    own_split, labelled = bool((given != "").any()), any(row.label for row in speech.rows)
    refuse_rows(
        [
            f"{row.where}: its split is {row.split!r}, not train, validation or test"
            for row in speech.rows
            if own_split and row.split not in PARTS
        ][:20]
    )
    test_share = config.test_share * (labelled and not own_split)
    split = _split(tokens, given, test_share, config.seed)
    truth = tokens.truth(split.scored, config.truth)
    first = _prepare(config, tokens, split, workdir)

    def work() -> dict[str, Any]:
        from jaffect.tasks.ima import reporting  # Plotting is slow to import.

        findings = study.run(first.trainer, split, truth)
        last, network, taught, notes = first, findings.network, ~split["test"], list(speech.notes)
        if test_share:
            last = _prepare(
                config, tokens, _split(tokens, given, 0, config.seed), workdir, "final_"
            )
            network, taught = last.trainer.network(config.dimensions[0]), np.ones_like(taught)
            notes.append("The saved model and its word list were then trained on all utterances.")
        named = any(row.speaker or row.session for row in speech.rows)
        rows = tokens.paired(last.schema["word"]["classes"]).subset(taught)
        experiment.save(
            workdir,
            "ima_words",
            network,
            last.schema,
            split.groups[taught & named],
            rows,
            truth=config.truth.to_dict(),
        )
        vocabulary = last.schema["word"]
        table = model.word_table(network, vocabulary["classes"], vocabulary["counts"])
        tables.write(workdir / "word_importance.csv", table)
        scored = split.scored
        study.write_predictions(
            workdir,
            findings,
            tokens.fact("file")[scored],
            split.groups[scored],
            word=tokens.text[scored],
        )
        most, least = (table["word"][::step].head(8).tolist() for step in (1, -1))
        summary = [
            f"{len(speech.rows):,} utterances of {len(tokens.text):,} words, each word a row, with "
            f"{len(speech.columns)} voice features. The vocabulary has {len(table):,} words.",
            *study.summary(findings),
            "Noise here means words outside the affect lexicon, and neutral voices.",
            f"Most important words: {', '.join(most)}. Least: {', '.join(least)}.",
            *(
                []
                if labelled
                else ["No utterance has an emotion label, so retrieval is not scored."]
            ),
            *notes,
        ]
        parts = [_word_lists(table), *reporting.results(findings, _MEASURES)]
        curves = first.trainer.curves | last.trainer.curves
        title = f"IMA on the words and voices of {', '.join(path.name for path in paths)}"
        reporting.write(workdir, title, summary, parts, config, curves)
        lists = {"most_important_words": most, "least_important_words": least}
        return {"summary": summary} | findings.scores | lists

    labels = modalities.fingerprint(truth.noise)
    identity = {"config": config.to_dict(), "data": speech.fingerprint, "labels": labels}
    return workdirs.run_once(workdir, identity, paths, work, [split.as_json()])
