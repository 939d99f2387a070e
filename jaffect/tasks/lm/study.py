"""The thesis's perception study (6.5.6), with models in place of raters, and a sheet for people."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaffect.data import tables
from jaffect.data.text import reading
from jaffect.models.language import AFFECTS, END
from jaffect.tasks.lm import generation, judge
from jaffect.tasks.lm.model import TextModel

_BEGINNINGS = ("", "i feel so", "i told him to", "why did you")
_MAX_WORDS = 40
_RATED = 2  # Sentences on the sheet for each affect, strength and beginning.
_SCALES = ("happy", "angry", "sad", "anxious", "negative", "valence", "grammatical")


def _sentences(model: TextModel, settings: Any, seed: int, learnt_only: bool) -> pd.DataFrame:
    known, parts = set(model.vocabulary), []
    prompts = [prompt for prompt in _BEGINNINGS if known.issuperset(prompt.split())]
    count = -(-settings.sentences // len(prompts))
    beginnings = enumerate(itertools.product(AFFECTS, prompts))
    # The strengths share their random numbers, which steadies the differences between them.
    for strength, (i, (affect, prompt)) in itertools.product(
        sorted(settings.strengths), beginnings
    ):
        dials = strength, count, 1.0, seed + i, _MAX_WORDS
        wish = generation.Wish(prompt, affect, *dials, None, learnt_only)
        words, drawn = generation.continuations(model, wish)
        columns = {"affect": affect, "strength": strength, "prompt": prompt, "given": len(words)}
        sentences = generation.spell(model, words, drawn)
        parts.append(
            pd.DataFrame(columns | {"sentence": sentences, "words": (drawn != END).sum(1)})
        )
    return pd.concat(parts, ignore_index=True)


def _write_sheet(table: pd.DataFrame, seed: int, workdir: Path) -> None:
    shuffled = table.iloc[np.random.default_rng(seed).permutation(len(table))]
    chosen = shuffled.groupby(["affect", "strength", "prompt"]).head(_RATED)
    chosen = chosen.assign(item=np.arange(len(chosen)) + 1)
    blank = dict.fromkeys(_SCALES, "")
    tables.write(workdir / "rating_sheet.csv", chosen[["item", "sentence"]].assign(**blank))
    tables.write(workdir / "rating_key.csv", chosen[["item", "affect", "strength", "prompt"]])


def _rated(model: TextModel, table: pd.DataFrame) -> list[dict[str, Any]]:
    """For each affect and strength: what the judge finds, and how the baseline finds the words."""
    text = reading.typed(table["sentence"].tolist(), "spaces")
    verdicts = judge.verdicts(text)
    losses = model.network("baseline").losses(model.stream(text, apart=True))
    sums, firsts = np.r_[0, np.cumsum(losses, dtype=float)], text.offsets[:-1] + table["given"]
    table["nats"] = sums[firsts + table["words"]] - sums[firsts]  # Of the words that were drawn.
    return [
        {
            "affect": affect,
            "strength": float(strength),
            "sentences": len(cell),
            "judged": dict(zip(AFFECTS, verdicts[cell.index].mean(axis=0).tolist(), strict=True)),
            "baseline_perplexity": float(np.exp(cell["nats"].sum() / cell["words"].sum())),
            "mean_words": float(cell["words"].mean()),
            "examples": cell.groupby("prompt")["sentence"].first().tolist(),
        }
        for (affect, strength), cell in table.groupby(["affect", "strength"], sort=False)
    ]


def run(model: TextModel, settings: Any, seed: int, workdir: Path) -> dict[str, Any]:
    """Rates the sentences that `generate` gives, and those of the learnt term alone."""
    usual, learnt = (_sentences(model, settings, seed, only) for only in (False, True))
    _write_sheet(usual, seed, workdir)
    ratings = {"ratings": _rated(model, usual), "learnt_only": _rated(model, learnt)}
    return {"top_up": model.description["top_up"]} | ratings
