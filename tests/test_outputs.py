"""Where `output=` writes."""

import numpy as np
import pandas as pd
import pytest

import jaffect
from jaffect.data import outputs


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def test_a_tilde_is_the_home_folder(home):
    table = pd.DataFrame({"score": [0.5]})
    assert outputs.table("~/a.csv", [])(table).equals(pd.read_csv(home / "a.csv"))
    outputs.arrays("~/a.npz", [])({"x": np.arange(3)})
    assert np.load(home / "a.npz")["x"].tolist() == [0, 1, 2]
    noise = np.random.default_rng(0).normal(0, 0.1, 8000)
    jaffect.features("mfcc", noise, sample_rate=16_000, output="~/b.npz")
    assert (home / "b.npz").is_file() and not any((home / "elsewhere").iterdir())


def test_an_input_is_not_replaced_however_it_is_spelled(home):
    (home / "a.csv").write_text("file\n")
    with pytest.raises(jaffect.InputError, match="also an input"):
        outputs.table("~/a.csv", ["../a.csv"])
