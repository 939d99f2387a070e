import itertools

import invented
import numpy as np
import pytest
import scipy.io

import jaffect
from jaffect.data import cache, corpus, covarep, extraction, kinds, sources

VALUES = np.random.default_rng(0).normal(size=(250, 74)).astype(np.float32)


def save(path, values=VALUES):
    names = np.array(covarep.COLUMNS, object)  # A MATLAB cell array.
    scipy.io.savemat(path, {"features": values[:, ::-1].astype(float), "names": names[::-1]})


def test_covarep_files_are_read_by_name_in_place_of_the_sound(tmp_path):
    save(tmp_path / "a.mat")
    np.savetxt(tmp_path / "300_COVAREP.csv", np.where(VALUES > 3, -np.inf, VALUES), delimiter=",")
    names = ["a.mat", "a.wav", "300_COVAREP.csv", "300_AUDIO.wav"]
    found = jaffect.features("covarep", [tmp_path / name for name in names])
    expected = [VALUES] * 2 + [np.where(VALUES > 3, 0, VALUES)] * 2
    np.testing.assert_array_equal([one.values for one in found], expected)
    np.testing.assert_allclose(found[0].times[:2], [0.005, 0.015])


def test_stretches_and_windows_select_frames(tmp_path):
    save(tmp_path / "a.mat")
    (tmp_path / "t.csv").write_text("file,start,end\na.mat,0.5,2\n")
    groups = extraction.groups(
        sources.inputs(tmp_path / "t.csv"), kinds.get("covarep"), extraction.for_models(1.0)
    )
    pieces = list(itertools.chain.from_iterable(groups))
    assert [(p.window, p.start, p.end) for p in pieces] == [(0, 0.5, 1.5), (1, 1.5, 2)]
    np.testing.assert_array_equal(np.concatenate([p.data for p in pieces]), VALUES[50:200])


def test_training_sees_a_feature_file_that_has_changed(tmp_path):
    invented.sound(tmp_path / "a.wav")
    rows = sources.inputs(tmp_path / "a.wav")
    for values in (VALUES, -VALUES):
        save(tmp_path / "a.mat", values)
        clips = corpus.load(rows, cache.digests(rows), kinds.get("covarep"), {})
        np.testing.assert_array_equal(clips.frames, values)


@pytest.mark.parametrize("size", [0, 100, 500])
def test_bad_feature_files_get_a_reason(tmp_path, size):
    save(tmp_path / "cut.mat")
    (tmp_path / "cut.mat").write_bytes((tmp_path / "cut.mat").read_bytes()[:size])
    scipy.io.savemat(tmp_path / "other.mat", {"x": VALUES})
    np.savetxt(tmp_path / "1_COVAREP.csv", VALUES[:, :73], delimiter=",")
    names = ["cut.mat", "other.mat", "1_COVAREP.csv", "alone.wav"]
    found = jaffect.features("covarep", [tmp_path / name for name in names])
    assert [one.status.partition(":")[0] for one in found] == [*["corrupt"] * 3, "missing"]
