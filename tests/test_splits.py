from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaffect import InputError
from jaffect.data import splits
from jaffect.data.manifest import Row


def corpus(*cells):
    """Rows from (speaker, label, session, split)."""
    return [Row(f"{i}.wav", Path(f"{i}.wav"), f"row {i}", *own) for i, own in enumerate(cells)]


@given(
    st.integers(5, 30), st.sampled_from(["auto", "speaker", "kfold", "session"]), st.integers(0, 9)
)
def test_every_labelled_row_is_tested_once_and_no_speaker_leaks(speakers, protocol, seed):
    cells = [(f"s{s}", label, f"d{s // 2}") for s in range(speakers) for label in ("a", "b", "")]
    rows = corpus(*cells, ("", ""), ("extra", ""), ("s0", ""))
    made = splits.make(rows, protocol, seed=seed)
    np.testing.assert_array_equal(
        sum(fold.test for fold in made.folds), [bool(r.label) for r in rows]
    )
    for fold, names in zip(made.folds, made.as_json(), strict=True):
        assert all(names.values())
        assert len({name for part in names.values() for name in part}) == sum(
            map(len, names.values())
        )
        assert fold.train[-3:-1].tolist() == [False, True]


@pytest.mark.parametrize(("speakers", "folds"), [(3, 3), (12, 12), (13, 5)])
def test_the_default_leaves_one_speaker_out_while_there_are_few(speakers, folds):
    assert len(splits.make(corpus(*[(str(s), "a") for s in range(speakers)])).folds) == folds


def test_sessions_follow_the_thesis():
    made = splits.make(corpus(*[(f"{n}{sex}", "a", n) for n in "123" for sex in "FM"]))
    assert made.as_json()[:2] == [
        {"train": ["2F", "2M", "3F", "3M"], "validation": ["1M"], "test": ["1F"]},
        {"train": ["2F", "2M", "3F", "3M"], "validation": ["1F"], "test": ["1M"]},
    ]


def test_sessions_that_share_speakers_are_not_left_out():
    rows = corpus(*[(speaker, "a", session) for speaker in "pqr" for session in "123"])
    assert splits.make(rows).description == "leave one speaker out"
    with pytest.raises(InputError, match="several sessions"):
        splits.make(rows, "session")


def test_the_data_s_own_split_is_kept_and_validation_comes_from_its_training_speakers():
    rows = corpus(*[(s, "a", "", "train") for s in "pqrpqr"], ("t", "a", "", "test"), ("t", ""))
    (fold,) = splits.make(rows).as_json()
    assert fold["test"] == ["t"]
    assert sorted(fold["train"] + fold["validation"]) == ["p", "q", "r"]


def test_a_split_that_shares_speakers_must_be_asked_for():
    rows = corpus(*[(s, "a", "", part) for s in "pqr" for part in ("train", "test")])
    with pytest.raises(InputError, match="speaker p, q, r in more than one part"):
        splits.make(rows)
    assert "NOT speaker-independent" in splits.make(rows, "given").description


def test_data_without_speakers_needs_a_row_split():
    rows = corpus(*[("", "a")] * 10)
    with pytest.raises(InputError, match="no `speaker` column"):
        splits.make(rows)
    made = splits.make(rows, "rows")
    assert "NOT speaker-independent" in made.description
    assert [fold.test.sum() for fold in made.folds] == [2] * 5


def test_rows_that_cannot_be_placed_are_named():
    rows = corpus(("p", "a", "", "train"), ("", "a", "", "test"), ("q", "a", "", "later"), ("", ""))
    assert splits.problems(rows, "auto") == {
        1: "it has a label but no speaker",
        2: "its split is 'later', not train, validation or test",
    }
