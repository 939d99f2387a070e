"""The array code, against NumPy and SciPy references and the synthesiser's true flow."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, signal

from benchmarks import glottal_peers as peers
from jaffect import InputError, glottal
from jaffect.dsp import filters, framing, pitch, prediction, synthesis, tiling
from jaffect.glottal import agreement, closed_phase, cycles, signals, voice

RATE = 16_000


@pytest.fixture(scope="module")
def vowels():
    rng = np.random.default_rng(7)
    made = [synthesis.random_vowel(rng, name) for name in 4 * list(synthesis.PHONATIONS)]
    return synthesis.Vowel(*map(np.stack, zip(*made, strict=True)))


def steady(f0=125, rd=1.0, seconds=0.6):
    source = synthesis.glottal_source(np.full(round(seconds * RATE), f0), rd)
    formants = np.array([600, 1200, 2500, 3500, 4500, 5500, 6500])
    speech = synthesis.vocal_tract(source, formants, 50 + 0.04 * formants)
    speech += np.random.default_rng(0).normal(0, 1e-3, len(speech))
    return (0.1 * speech).astype(np.float32), source


def error(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def correlation(ours, theirs):
    return np.corrcoef(ours[800:-800], theirs[800:-800])[0, 1]


def test_lpc_solves_the_normal_equations_in_float32(vowels):
    frames = vowels.speech[:, 2000:2400] * peers.hann(400)
    ours = prediction.lpc(jnp.asarray(frames.T, jnp.float32), 20).T
    assert max(error(a, peers.lpc(x, 20)) for a, x in zip(ours, frames, strict=True)) < 2e-3


def test_lpc_of_silence_and_of_a_pure_tone_is_finite():
    frames = np.stack([np.zeros(400), np.sin(np.arange(400) / 9)], 1) * peers.hann(400)[:, None]
    found = np.asarray(prediction.lpc(jnp.asarray(frames, jnp.float32), 20))
    assert np.isfinite(found).all()
    np.testing.assert_array_equal(found[:, 0], np.eye(21)[0])


def test_filters_covariance_and_solve_agree_with_scipy():
    rng = np.random.default_rng(0)
    x, taps, weight = (rng.random(shape, np.float32) for shape in [(101, 3), (5, 3), (97, 3)])
    close = {"rtol": 1e-3, "atol": 1e-4}
    integral = signal.lfilter([1], [1, -0.99], x, axis=0)
    np.testing.assert_allclose(prediction.integrate(x, 0.99), integral, **close)
    filtered = prediction.inverse_filter(taps, x)[:, 1]
    np.testing.assert_allclose(filtered, signal.lfilter(taps[:, 1], 1, x[:, 1]), **close)
    lagged, sums = linalg.toeplitz(x[4:, 2], x[4::-1, 2]), prediction.covariance(x, 4, weight)
    np.testing.assert_allclose(sums[2], lagged.T * weight[:, 2] @ lagged, **close)
    solved = np.linalg.solve(sums[2], taps[:, 2])
    np.testing.assert_allclose(prediction.solve(sums, taps.T, 1e-9)[2], solved, **close)


def test_roots_agree_with_numpy_and_rebuild_the_filter(vowels):
    filters_ = np.stack([peers.lpc(x[:512] * peers.hann(512), 18) for x in vowels.speech], 1)
    zeros = np.asarray(prediction.roots(jnp.asarray(filters_, jnp.float32)))
    for ours, taps in zip(zeros.T, filters_.T, strict=True):
        assert np.abs(np.roots(taps)[:, None] - ours).min(axis=1).max() < 5e-3
    assert error(prediction.from_roots(zeros), filters_) < 1e-3


@given(st.lists(st.integers(1, 900), min_size=1, max_size=4), st.integers(0, 20))
def test_a_tape_gives_back_each_clips_frames_and_samples(lengths, lead):
    clips = [np.arange(n, dtype=np.float32) + 1000 * i for i, n in enumerate(lengths)]
    tape = tiling.Tape(clips, 40, 15, lead=lead, frames=8)
    frames = np.stack([tiling.windows(tile, 40)[::15] for tile in tape.cut(clips)])
    for clip, own in zip(clips, tape.by_frame(frames), strict=True):
        wanted = tiling.windows(np.pad(clip, (lead, 100)), 40)[::15][: len(own)]
        np.testing.assert_array_equal(own, wanted)
    add = jax.jit(tiling.overlap_add, static_argnums=2)
    sums, counts = (
        tape.by_sample(np.stack([add(x.T, m, 15) for x, m in zip(own, tape.mask, strict=True)]))
        for own in (frames, np.ones_like(frames))
    )
    for clip, total, count in zip(clips, sums, counts, strict=True):
        np.testing.assert_allclose(total / count, clip, rtol=1e-6)


def test_convolve_agrees_with_scipy_across_blocks():
    rng = np.random.default_rng(0)
    clips, taps = [rng.normal(size=n) for n in (50_000, 3)], [rng.normal(size=n) for n in (901, 3)]
    found = filters.convolve(clips, [filters.response(own) for own in taps])
    for ours, clip, own in zip(found, clips, taps, strict=True):
        assert error(ours, signal.fftconvolve(clip, own, "same")) < 1e-5


def test_iaif_agrees_with_a_float64_frame_loop(vowels):
    ours = glottal.iaif(vowels.speech[:3], RATE)
    for i in range(3):
        for own, theirs in zip(ours, peers.iaif(vowels.speech[i].astype(float)), strict=True):
            assert error(own[i, :-480], theirs[:-480]) < 2e-3


def test_iaif_frames_has_the_gradient_that_differences_give():
    rng = np.random.default_rng(0)
    frame, probe, direction = rng.normal(size=(3, 100)).astype(np.float32)

    def score(x):
        return glottal.iaif_frames(x, 4000).derivative @ probe

    both = jax.jit(jax.value_and_grad(score))
    slope = (both(frame + 0.01 * direction)[0] - both(frame - 0.01 * direction)[0]) / 0.02
    assert float(both(frame)[1] @ direction) == pytest.approx(float(slope), rel=0.02)


@pytest.mark.parametrize("method", [glottal.iaif, glottal.qcp])
def test_length_timing_sign_and_gain_are_kept(method):
    speech, truth = steady()
    batch = np.stack(
        [speech, -1e-4 * speech, np.where(np.arange(9600) < 6000, speech, 0), 0 * speech]
    )
    flow, derivative = method(batch.reshape(2, 2, -1), RATE)
    assert flow.shape == derivative.shape == (2, 2, len(speech))
    own = derivative[0, 0]
    assert correlation(own, truth) > 0.9
    assert abs(np.argmax(signal.correlate(own, truth)) - len(own) + 1) <= 3
    assert correlation(flow[0, 0], signal.lfilter([1], [1, -0.99], truth)) > 0.9
    assert error(derivative[0, 1], -1e-4 * own) < 0.01
    assert error(derivative[1, 0, :6000], method(speech[:6000], RATE).derivative) < 1e-3
    assert not derivative[1, 1].any()
    assert error(method((speech * 32768).astype(np.int16), RATE).derivative, own) < 0.02


@pytest.mark.parametrize(
    ("method", "rate"), [(glottal.iaif, 48_000), (glottal.qcp, 8000), (glottal.qcp, 44_100)]
)
def test_other_rates(method, rate):
    speech, truth = (signal.resample_poly(x, rate, RATE) for x in steady())
    speech += np.random.default_rng(0).normal(0, 1e-4, len(speech))
    assert correlation(method(speech, rate).derivative, truth) > 0.8


def test_a_long_signal_has_no_seams():
    size = signals.stretch_size()[0]
    speech = np.resize(steady(seconds=0.8)[0][1280:], size + 30_000)
    whole = glottal.iaif(speech, RATE).derivative
    around = glottal.iaif(speech[size - 7900 : size + 7900], RATE).derivative
    assert error(whole[size - 7000 : size + 7000], around[900:-900]) < 1e-3


@pytest.mark.parametrize(
    ("samples", "rate", "reason"),
    [
        (np.full(800, np.nan), RATE, "not finite"),
        (np.zeros((8000, 2)), RATE, "too short"),
        (np.zeros(800, np.int64), RATE, "sample type"),
        (np.zeros(800), 16, "sample_rate"),
        ([np.zeros(800), np.zeros(900)], RATE, "differ in length"),
    ],
)
def test_bad_arrays_are_refused(samples, rate, reason):
    for method in (glottal.iaif, glottal.qcp):
        with pytest.raises(InputError, match=reason):
            method(samples, rate)


def test_qcp_halves_the_error_of_iaif(vowels):
    def mean_error(method):
        found = method(vowels.speech, RATE).derivative
        return 1 - np.mean(list(map(correlation, found, vowels.derivative)))

    assert mean_error(glottal.qcp) < min(0.05, mean_error(glottal.iaif) / 2)


def test_qcp_agrees_with_a_loop_over_frames(vowels):
    speech = vowels.speech[0]
    closures = glottal.excitation([speech])[0].closures
    wanted = peers.qcp(speech, closed_phase.weights(len(speech), closures))
    for ours, theirs in zip(
        closed_phase.inverse_filter([speech], [closures])[0], wanted, strict=True
    ):
        assert error(ours[1500:-1500], theirs[1500:-1500]) < 0.02


def test_qcp_weights_leave_out_each_excitation():
    weights = closed_phase.weights(1000, np.array([100, 200, 300, 900]))
    assert (weights[114:156] == 1).all()
    assert (weights[171:201] < 1e-4).all()
    assert np.ptp(weights[300:]) == 0  # No cycle spans the gap.


@pytest.mark.parametrize("f0", [80, 125, 250])
def test_pitch_polarity_and_closures_of_a_steady_vowel(f0):
    speech, truth = steady(f0)
    upright, inverted = glottal.excitation([speech, -speech])
    assert (upright.polarity, inverted.polarity) == (1, -1)
    np.testing.assert_array_equal(upright.closures, inverted.closures)
    assert upright.pitch.voiced[5:-5].all()
    np.testing.assert_allclose(upright.pitch.f0_hz[5:-5], f0, atol=2)
    true = signal.find_peaks(-truth, 0.8)[0][5:-5]
    assert np.abs(true[:, None] - upright.closures).min(axis=1).max() <= 4


def test_noise_and_silence_are_unvoiced():
    noise = np.random.default_rng(0).normal(0, 0.01, 3 * RATE)
    whisper = synthesis.vocal_tract(noise, np.array([700, 1200, 2500]), np.array([150, 150, 200]))
    assert not any(track.voiced.any() for track in pitch.track([noise, whisper, 0 * noise]))


def test_quotients_and_harmonic_levels_of_known_waves():
    phase = 2 * np.pi * np.arange(481)[None] / 100
    naq, qoq = cycles.quotients(1 - np.cos(phase), np.sin(phase) * 2 * np.pi / 100, np.array([100]))
    np.testing.assert_allclose([naq[0], qoq[0]], [1 / np.pi, 0.5], atol=0.021)
    wave = np.sin(phase) + 0.5 * np.sin(2 * phase + 1) + 0.25 * np.sin(3 * phase + 2)
    h1h2, hrf = jax.jit(cycles.harmonic_levels)(np.vstack([wave, 1e3 * wave]), np.array([100, 100]))
    np.testing.assert_allclose(h1h2, 6.02, atol=0.2)
    np.testing.assert_allclose(hrf, 20 * np.log10(0.75), atol=1)
    assert float(hrf[0]) == pytest.approx(float(hrf[1]), abs=1e-3)


def test_voice_features_tell_tense_from_breathy_at_any_gain_and_sign():
    tense, breathy = steady(rd=0.5)[0], steady(rd=2.2)[0]
    tables = glottal.voice_features([tense, breathy, -0.01 * breathy])
    first, second, third = (
        dict(zip(voice.COLUMNS, np.median(table[10:-10], axis=0), strict=True)) for table in tables
    )
    assert all(first[name] < second[name] for name in ("NAQ", "QOQ", "H1H2", "PSP"))
    assert first["HRF"] > second["HRF"]
    assert first["peakSlope"] > second["peakSlope"]
    for name in voice.COLUMNS[:9]:
        assert third[name] == pytest.approx(second[name], rel=0.02), name


def test_voice_features_invent_nothing_in_gaps_or_awkward_clips():
    speech, gap = steady()[0], np.zeros(RATE // 2, np.float32)
    clips = [np.concatenate([speech, gap, speech]), gap, speech[:200], np.sign(speech), gap + 0.5]
    tables = glottal.voice_features(clips)
    for clip, table in zip(clips, tables, strict=True):
        assert table.shape == (framing.frame_count(len(clip), 160), len(voice.COLUMNS))
        assert np.isfinite(table).all()
        assert not table[table[:, 1] == 0, :8].any()
    assert not tables[0][68:102, :8].any()
    assert (tables[0][10:50, :4] > 0).all()
    np.testing.assert_allclose(glottal.voice_features(clips[:1])[0], tables[0], atol=1e-3)


def test_agreement_is_pearson_and_spectral_distance_at_equal_power():
    first, second = np.random.default_rng(0).normal(size=(2, 3, 400))
    found = agreement.compare(np.vstack([first, 5 * second]), np.vstack([second, second]))
    assert found[0, 0] == pytest.approx(np.corrcoef(first[0], second[0])[0, 1], abs=1e-5)
    a, b = (abs(np.fft.rfft((x - x.mean()) * peers.hann(400))) for x in (first[0], second[0]))
    gaps = 20 * np.log10(a / b * np.linalg.norm(b) / np.linalg.norm(a))
    assert found[0, 1] == pytest.approx(np.sqrt(np.mean(gaps**2)), rel=1e-3)
    np.testing.assert_allclose(found[3:], [[1, 0]] * 3, atol=1e-3)
