"""A full disk, or a damaged model or cache, loses no earlier result and gives no wrong one."""

import contextlib
import resource
import shutil
from pathlib import Path

import invented
import numpy as np
import pandas as pd
import pytest
import tiny_whisper

import jaffect
from jaffect import InputError, storage
from jaffect.tasks import saved

SAVED = Path(__file__).with_name("models") / "ser-format-1"


@contextlib.contextmanager
def full_after(size):
    """Writing past `size` bytes of any file fails, in C libraries too."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    encoder = {"encoder": str(tiny_whisper.write(tmp_path_factory.mktemp("encoder")))}
    data = invented.corpus("CREMA-D", tmp_path_factory)
    return lambda workdir: jaffect.train("ser_whisper", data, workdir, overrides=encoder)


@pytest.fixture(scope="module")
def finished(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize("name", ["out.csv", "out.npz"])
def test_an_output_that_does_not_fit_leaves_the_earlier_one(tmp_path, tmp_path_factory, name):
    clips = invented.corpus("CREMA-D", tmp_path_factory) / "AudioWAV"
    jaffect.features("mfcc", clips, output=tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises(OSError), full_after(20_000):
        jaffect.features("mfcc", clips, output=tmp_path / name)
    assert contents(tmp_path) == before


def test_a_run_that_fills_the_disk_finishes_when_there_is_room(train, finished, tmp_path):
    with pytest.raises(OSError), full_after(20_000):
        train(tmp_path)
    assert not (tmp_path / "metrics.json").exists() and not list(tmp_path.glob(".partial*"))
    assert train(tmp_path).metrics == finished.metrics


def test_a_model_that_does_not_fit_is_an_os_error_and_leaves_the_earlier_one(tmp_path):
    saved.save(tmp_path / "model", "ser", {}, {"w": np.zeros(3)})
    before = contents(tmp_path)
    with pytest.raises(OSError), full_after(20_000):
        saved.save(tmp_path / "model", "ser", {}, {"w": np.random.default_rng(0).random(50_000)})
    assert contents(tmp_path) == before


def test_damaged_cache_entries_are_made_again(train, finished, tmp_path):
    entries = sorted(storage.cache_folder("features").glob("whisper*/*/*.npz"))
    assert len(entries) >= 12
    for i, entry in enumerate(entries):
        data = entry.read_bytes()
        entry.write_bytes([b"", data[:-30], data[:200] + bytes(8) + data[208:]][i % 3])
    assert train(tmp_path).metrics == finished.metrics


def test_a_damaged_model_is_refused_and_its_runs_results_stay(train, finished, tmp_path):
    run = shutil.copytree(finished.workdir, tmp_path / "run")
    shutil.rmtree(run / "model/weights/d")
    before = contents(run)
    with pytest.raises(InputError, match="damaged"):
        jaffect.load(run)
    assert contents(run) == before
    shutil.rmtree(run / "model")
    assert train(run).metrics == finished.metrics
    assert jaffect.load(run).digest == jaffect.load(finished.workdir).digest


def test_a_changed_byte_in_the_weights_never_changes_a_score(tmp_path):
    description, weights = saved.read(SAVED / "model")
    saved.save(folder := tmp_path / "model", "ser", description, weights)
    expected = jaffect.load(folder).predict(SAVED / "clip.flac")
    for path in sorted((folder / "weights").rglob("d/*")):
        whole = path.read_bytes()
        middle = len(whole) // 2
        path.write_bytes(whole[:middle] + bytes([whole[middle] ^ 64]) + whole[middle + 1 :])
        with contextlib.suppress(InputError):
            found = jaffect.load(folder).predict(SAVED / "clip.flac")
            pd.testing.assert_frame_equal(found, expected, check_exact=True)
        path.write_bytes(whole)
