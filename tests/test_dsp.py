import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from jaffect import dsp
from jaffect.dsp import framing, levels, spectra

RNG = np.random.default_rng(0)
TIME = np.arange(8000) / 16000
SOUND = (0.3 * signal.chirp(TIME, 80, 0.5, 7000) + RNG.normal(0, 0.01, 8000)).astype(np.float32)
FRONT_ENDS = [dsp.log_spectrogram, lambda x: dsp.log_spectrogram(x, 513), dsp.log_mel, dsp.mfcc]


def librosa_power(fft_size):
    librosa = pytest.importorskip("librosa")
    padded = np.pad(SOUND, (fft_size - 320) // 2)  # librosa centres the window in the FFT's frame.
    stft = librosa.stft(padded, n_fft=fft_size, win_length=320, hop_length=160, center=False)
    return librosa, np.abs(stft) ** 2


@pytest.mark.parametrize(("bins", "fft_size"), [(128, 512), (513, 1024)])
def test_log_spectrogram_equals_librosa_s_on_a_log_axis(bins, fft_size):
    librosa, power = librosa_power(fft_size)
    hz, step = librosa.fft_frequencies(sr=16000, n_fft=fft_size), 144 ** (1 / (bins - 1))
    expected = []
    for centre in 50 * step ** np.arange(bins):
        corners = [min(centre / step, centre - hz[1]), centre, max(centre * step, centre + hz[1])]
        expected.append(np.average(power, 0, np.interp(hz, corners, [0, 1, 0])))
    expected = librosa.power_to_db(np.array(expected), top_db=None).T
    np.testing.assert_allclose(dsp.log_spectrogram(SOUND, bins), expected, atol=0.01)


def test_log_mel_and_mfcc_equal_librosa_s():
    librosa, power = librosa_power(512)
    mel = librosa.feature.melspectrogram(S=power, sr=16000, n_mels=40)
    decibels = librosa.power_to_db(mel, top_db=None)
    np.testing.assert_allclose(dsp.log_mel(SOUND), decibels.T, atol=0.005)
    expected = librosa.feature.mfcc(S=decibels, n_mfcc=13).T
    np.testing.assert_allclose(dsp.mfcc(SOUND), expected, atol=0.005)


def test_power_spectrum_equals_a_float64_fft():
    frames = np.lib.stride_tricks.sliding_window_view(SOUND.astype(float), 320)[::160]
    expected = np.abs(np.fft.rfft(frames * signal.get_window("hann", 320), 512))
    with jax.default_matmul_precision("default"):
        found = np.sqrt(spectra.power_spectrum(SOUND, 512))
    np.testing.assert_allclose(found, expected, atol=3e-5)


@pytest.mark.parametrize(("fft_size", "bands"), [(400, 80), (402, 65), (512, 130), (330, 3)])
def test_any_bank_weighs_every_bin_once(fft_size, bands):
    frames = np.lib.stride_tricks.sliding_window_view(SOUND.astype(float), 320)[::160]
    power = np.abs(np.fft.rfft(frames * signal.get_window("hann", 320), fft_size)) ** 2
    edges = spectra.mel_edges(bands)
    bank = spectra.triangles(fft_size, edges[:-2], edges[1:-1], edges[2:])
    expected = 10 * np.log10(np.maximum(2 * power @ bank / (edges[2:] - edges[:-2]), 1e-10))
    found = jax.jit(lambda x: dsp.log_mel(x, bands, fft_size))(SOUND)
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_a_tone_peaks_in_its_own_bin():
    peak = np.argmax(dsp.log_spectrogram(np.sin(2 * np.pi * 1000 * TIME)).mean(axis=0))
    assert spectra.log_frequencies(128)[peak] == pytest.approx(1000, rel=0.02)


@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_front_ends_take_leading_axes_and_silence(front_end):
    both = jax.jit(front_end)(np.stack([SOUND, 0 * SOUND])[None])
    np.testing.assert_allclose(both[0, 0], jax.jit(front_end)(SOUND), atol=0.01)
    assert both.shape[:3] == (1, 2, 49)
    assert np.isfinite(both).all()


@pytest.mark.parametrize(
    ("samples", "window", "hop"), [(50, 8, 4), (53, 10, 4), (30, 3, 5), (4, 8, 4)]
)
def test_frames_are_slices(samples, window, hop):
    x = np.arange(samples)
    expected = [x[at : at + window].tolist() for at in range(0, samples - window + 1, hop)]
    assert dsp.frame(x, window, hop).tolist() == expected


def test_clips_of_any_lengths_compile_once_and_do_not_mix():
    traces = []

    def ends(samples):
        traces.append(samples.shape)
        return dsp.frame(samples)[..., ::319]

    extract = framing.over_clips(ends)

    @given(st.lists(st.integers(0, 200_000), min_size=1, max_size=8))
    def check(lengths):
        clips = [RNG.standard_normal(n, np.float32) for n in lengths]
        for clip, found in zip(clips, extract(clips), strict=True):
            starts = np.arange(0, len(clip) - 319, 160)
            np.testing.assert_array_equal(found, np.stack([clip[starts], clip[starts + 319]], 1))

    check()
    assert len(traces) == 1


def test_context_windows_stop_at_the_clip_s_end():
    frames = np.arange(1.0, 7).reshape(1, 6, 1)
    windows = dsp.context_windows(frames, np.array([5]), width=3, stride=2)
    assert windows[0].tolist() == [[0, 1, 2], [2, 3, 4], [4, 5, 0]]


def test_standardising_removes_gain_offset_and_surrounding_silence():
    usual = levels.standardise(np.pad(SOUND, 1600))
    np.testing.assert_allclose(
        levels.standardise(np.pad(SOUND, 16000) / 50 + 0.1), usual, atol=1e-5
    )
    assert len(usual) == 8000 + 2 * 800
    assert usual[800:-800].std() == pytest.approx(0.1, rel=0.01)
    assert levels.is_silent(0.5 + RNG.integers(-1, 2, 8000) / 32768)
    assert not levels.is_silent(SOUND / 200)
