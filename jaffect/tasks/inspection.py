"""What is in a source, what is wrong with it, and how training would divide it."""

import dataclasses
import html
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from jaffect import storage
from jaffect.data import outputs, sources, splits, survey
from jaffect.errors import InputError
from jaffect.report import typeset
from jaffect.report.page import Table
from jaffect.tasks import api, settings
from jaffect.tasks import workdir as workdirs

Folds = list[dict[str, list[str]]]

# Each family's usual config, and the family that a task reads.
_CONFIGS = {
    "speech": "ser_blstm",
    "ratings": "avd_mtl",
    "faces": "au_cnn",
    "text": "lstm_lm",
    "words": "lstm_lm",
    "pairs": "ima",
}
_FAMILIES = {"avd": "ratings", "au": "faces", "lm": "text", "ima": "pairs", "ima_words": "words"}
_GROUPS = ("speaker", "subject", "group", "session", "conversation")
_MOST_LINES, _MOST_LABELS, _MOST_NAMES = 30, 12, 8


def _names(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= _MOST_NAMES else f"{len(names):,} of them"


def _cut(table: Table) -> Table:
    if len(table.rows) <= _MOST_LINES:
        return table
    rest = [f"and {len(table.rows) - _MOST_LINES:,} more", *[""] * (len(table.header) - 1)]
    return Table(table.header, [*table.rows[:_MOST_LINES], rest])


@dataclasses.dataclass(frozen=True, repr=False)
class Inspection:
    """A source's contents. It prints, and shows itself in a notebook.

    Attributes:
      summary: a few lines for a person.
      rows: a row of facts for each recording, face or utterance.
      counts: tables of those by speaker, label and split, and of the targets.
      folds: for each fold, the groups in `train`, `validation` and `test`, as in `splits.json`.
      problems: what should be mended before training.
    """

    summary: list[str]
    rows: pd.DataFrame
    counts: dict[str, pd.DataFrame]
    folds: Folds
    problems: list[str]

    def _tables(self) -> list[Table]:
        found = [
            Table([name, *own.columns], list(own.astype(object).fillna("").itertuples()))
            for name, own in self.counts.items()
        ]
        parts = ("train", "validation", "test")
        folds = [[i, *(_names(own[p]) for p in parts)] for i, own in enumerate(self.folds, 1)]
        return [_cut(table) for table in [*found, Table(["fold", *parts], folds)] if table.rows]

    def _verdict(self) -> list[str]:
        if not self.problems:
            return ["No problem was found."]
        rest = len(self.problems) - _MOST_LINES
        more = [f"and {rest:,} more"] if rest > 0 else []
        return ["To mend:", *(f"  {line}" for line in [*self.problems[:_MOST_LINES], *more])]

    def __str__(self) -> str:
        blocks = [typeset.text(table, []).rstrip() for table in self._tables()]
        return "\n\n".join(["\n".join(self.summary), *blocks, "\n".join(self._verdict())])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def text(lines: Sequence[str]) -> str:
            return "<p>" + "<br>".join(map(html.escape, lines)) + "</p>"

        frames = (pd.DataFrame(table.rows, columns=table.header) for table in self._tables())
        shown = (frame.to_html(index=False) for frame in frames)
        return "".join([text(self.summary), *shown, text(self._verdict())])


def _filled(rows: pd.DataFrame, names: Sequence[str]) -> list[str]:
    return [name for name in names if name in rows and (rows[name] != "").any()]


def _counts(found: survey.Survey) -> dict[str, pd.DataFrame]:
    rows, counts = found.rows, {}
    amounts = [name for name in ("words", "seconds") if name in rows and rows[name].notna().any()]
    for column in [*_filled(rows, _GROUPS)[:1], *_filled(rows, ("label", "split"))]:
        groups = rows.groupby(keys := rows[column].replace("", "(none)"))
        own = groups[amounts].sum().round(1).assign(rows=groups.size())[["rows", *amounts]]
        if column != "label" and "label" in rows and 1 < rows["label"].nunique() <= _MOST_LABELS:
            own = pd.concat([own, pd.crosstab(keys, rows["label"].replace("", "(none)"))], axis=1)
        counts[column] = own
    if found.targets:
        described = rows[list(found.targets)].agg(["count", "mean", "std", "min", "max"]).T
        counts["target"] = described.round(3).astype({"count": int})
    return counts


def _summary(found: survey.Survey) -> list[str]:
    rows, parts = found.rows, [f"{len(found.rows):,} {found.unit}"]
    for name in _filled(rows, (*_GROUPS, "label")):
        parts.append(f"{len(set(rows[name]) - {''}):,} {name}(s)")
    lines = [", ".join(parts + ([f"{rows['words'].sum():,} words"] if "words" in rows else []))]
    if "seconds" in rows and len(seconds := rows["seconds"].dropna()):
        lines.append(
            f"{seconds.sum() / 60:,.1f} minutes: from {seconds.min():.2f} to {seconds.max():.2f} s,"
            f" with a median of {seconds.median():.2f} s"
        )
    return lines + list(dict.fromkeys(found.notes))


def _speech_folds(config: Any, paths: list[Path]) -> tuple[Folds, str]:
    """As the speech tasks make them, without waiting for features."""
    settings.one_of(config, "split.protocol", splits.PROTOCOLS)
    rows = sources.labelled(paths)
    if problems := splits.problems(rows, config.split.protocol):
        lines = [f"{rows[i].where}: {rows[i].file}: {why}" for i, why in problems.items()]
        raise InputError("\n".join(lines))
    if len({row.label for row in rows} - {""}) < 2:
        raise InputError("the `label` column has fewer than two classes")
    made = splits.make(rows, seed=config.seed, **config.split)
    return made.as_json(), made.description


def _rehearsed_folds(config: Any, paths: list[Path]) -> Folds:
    """Runs the task's own checks, and stops where it would begin to train."""
    with tempfile.TemporaryDirectory() as scratch, workdirs.rehearsal() as folds:
        api.train(config, paths, scratch)
    return folds


def inspect(
    data: sources.Sources,
    config: settings.Config | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    output: storage.PathLike | None = None,
) -> Inspection:
    """Counts and checks data, and finds the folds that `train` would use. Nothing is trained.

    Args:
      data: as for `train`.
      config: as for `train`; by default, the usual one for this kind of data.
      overrides: as for `train`.
      output: a `.csv` or `.tsv` to write the result's `rows` to.

    Raises:
      InputError: if the data cannot be read at all.
    """
    keep = outputs.table(output, data)
    paths = sources.paths(data)
    family = "" if config is not None else survey.family(paths[0])
    resolved = settings.resolve(chosen := config or _CONFIGS[family], False, overrides)
    if resolved.task == "ima_digits":  # It is given images too.
        heard = [path for path in paths if survey.family(path) == "speech"]
        found = survey.READERS["speech"](heard)
    else:
        usual = "words" if "speech" in resolved else _FAMILIES.get(resolved.task, "speech")
        found = survey.READERS[family or usual](paths)
    folds, protocol, problems = Folds(), "", list(found.problems)
    try:
        if resolved.task.startswith("ser"):
            folds, protocol = _speech_folds(resolved, paths)
        else:
            folds = _rehearsed_folds(resolved, paths)
    except InputError as error:
        problems += [line.strip() for line in str(error).splitlines()]
    name = chosen if isinstance(chosen, str) else "this config"
    plan = f"{name} would use {len(folds)} fold(s)" + (f": {protocol}" if protocol else "")
    summary = [*_summary(found), plan if folds else f"{name} would refuse this data"]
    return Inspection(
        summary, keep(found.rows), _counts(found), folds, list(dict.fromkeys(problems))
    )
