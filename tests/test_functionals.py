import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import jaffect
from jaffect.data import extraction, kinds, sources
from jaffect.dsp import descriptors, functionals, perturbation, pitch, synthesis

RATE = 16_000


def pulses(periods, gains=(1.0,), cycles=120):
    """A vowel whose cycles take these lengths and gains in turn."""
    source = np.zeros(cycles * max(periods))
    source[np.cumsum(np.resize(periods, cycles)) - periods[0]] = np.resize(gains, cycles)
    sound = synthesis.vocal_tract(source, np.array([600, 1300, 2500]), np.array([250, 250, 300]))
    return (0.3 * sound / np.abs(sound).max()).astype(np.float32)


def vowel(seed, seconds=0.6):
    sound = synthesis.random_vowel(np.random.default_rng(seed), "modal", seconds).speech
    return (0.3 * sound / np.abs(sound).max()).astype(np.float32)


def test_jitter_shimmer_and_harmonicity_are_those_put_in():
    steady = pulses([80])
    noise = np.random.default_rng(0).normal(0, steady.std() / 10**0.5, len(steady))
    clips = [steady, pulses([79, 81]), pulses([80], (1, 10 ** (-1 / 20))), steady + noise]
    measured = perturbation.measure(clips, pitch.track([steady]) * 4)
    plain, uneven, wavering, noisy = (np.nanmedian(own, axis=0) for own in measured)
    assert plain[0] < 1e-3 and plain[1] < 0.01 and plain[2] > 29
    assert uneven[0] == pytest.approx(2 / 80, abs=0.002)
    assert wavering[1] == pytest.approx(1, abs=0.05)
    assert noisy[2] == pytest.approx(10, abs=1)


def test_descriptors_of_known_sounds():
    time, rng = np.arange(RATE) / RATE, np.random.default_rng(0)
    clips = [0.1 * np.sin(2 * np.pi * 1500 * time), rng.normal(0, 0.1, RATE), pulses([80])]
    tables = descriptors.describe([clip.astype(np.float32) for clip in clips])
    tone, noise, voice = (pd.DataFrame(t, columns=descriptors.NAMES).median() for t in tables)
    assert tone["energy"] == pytest.approx(10 * np.log10(0.1**2 / 2), abs=0.05)
    assert tone["centroid"] == pytest.approx(1.5, abs=0.01) and tone["flux"] < 0.01
    assert noise["alpha_ratio"] == pytest.approx(10 * np.log10(4000 / 950), abs=0.5)
    assert np.isnan(noise["pitch"]) and noise["flatness"] > -3 > tone["flatness"]
    assert voice["pitch"] == pytest.approx(12 * np.log2(200 / 27.5), abs=0.15)


@given(st.integers(0, 2**31), st.integers(33, 128))
def test_statistics_agree_with_pandas(seed, frames):
    rng = np.random.default_rng(seed)
    table = rng.normal(3, 2, (frames, len(descriptors.NAMES))).astype(np.float32)
    table[rng.permutation(frames)[: frames // 4], 0] = np.nan
    found = dict(
        zip(functionals.UTTERANCE.columns, functionals.UTTERANCE.of_frames([table])[0], strict=True)
    )
    x = pd.DataFrame(table, columns=descriptors.NAMES)
    voiced, time = x.pitch.notna(), (2 * np.arange(frames) + 1) / frames - 1
    expected = {
        "pitch_mean": x.pitch.mean(),
        "pitch_std": x.pitch.std(ddof=0),
        "pitch_p50": np.nanquantile(x.pitch, 0.5, method="inverted_cdf"),
        "flux_p99": np.quantile(x.flux, 0.99, method="inverted_cdf"),
        "flux_p1": np.quantile(x.flux, 0.01, method="inverted_cdf"),
        "pitch_trend": np.polyfit(time[voiced], x.pitch[voiced], 1)[0],
        "pitch_curvature": np.polyfit(time[voiced], x.pitch[voiced], 2)[0],
        "pitch_change": x.pitch.diff(2).abs().mean(),
        "slope_unvoiced_mean": x.slope[~voiced].mean(),
        "slope_voiced_std": x.slope[voiced].std(ddof=0),
        "mfcc3_with_energy": x.mfcc3.corr(x.energy),
        "voiced_share": voiced.mean(),
        "log_duration": np.log((frames + 1) / 100),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=2e-4)


def test_a_clip_has_the_same_finite_row_in_any_company():
    odd = [np.zeros(0, "f"), np.zeros(5000, "f"), np.ones(50, "f"), vowel(1, 0.05)]
    together = functionals.UTTERANCE([*odd, vowel(0), vowel(2)])
    assert np.isfinite(together).all()
    np.testing.assert_allclose(together[4], functionals.UTTERANCE([vowel(0)])[0], 1e-4, 1e-4)


def test_features_writes_a_row_for_each_recording(tmp_path):
    soundfile.write(tmp_path / "a.wav", vowel(0), RATE, "FLOAT")
    files = [tmp_path / "a.wav", tmp_path / "absent.wav"]
    jaffect.features("functionals", files, output=tmp_path / "f.csv")
    jaffect.features("functionals", files, output=tmp_path / "f.npz")
    table, arrays = pd.read_csv(tmp_path / "f.csv"), np.load(tmp_path / "f.npz")
    assert table.status[0] == "ok" and table.status[1].startswith("missing")
    assert list(table.columns[2:]) == list(arrays["columns"])
    np.testing.assert_allclose(table.iloc[:, 2:], arrays["features"], 1e-6)
    np.testing.assert_array_equal(arrays["features"][0], functionals.UTTERANCE([vowel(0)])[0])
    assert np.isnan(arrays["features"][1]).all()


def test_a_long_recording_is_the_mean_of_its_pieces_by_length():
    kind = kinds.Kind(
        "length", ("seconds",), lambda clips: [np.array([[len(c) / RATE]]) for c in clips],
        summary=True,
    )  # fmt: skip
    rows = sources.inputs(np.random.default_rng(0).normal(0, 0.1, 25 * RATE), RATE)
    ((piece,),) = extraction.groups(rows, kind, extraction.for_models())
    assert piece.data == pytest.approx((20 * 20 + 5 * 5) / 25) and piece.end == 25


def test_opensmile_kinds_give_its_own_values():
    opensmile = pytest.importorskip("opensmile")
    clips = [vowel(0), vowel(1)]
    found = jaffect.features("egemaps", clips, sample_rate=RATE)
    expected = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02).process_signal(clips[1], RATE)
    np.testing.assert_array_equal(found[1].values, expected)
    assert found[1].columns == tuple(expected.columns)
