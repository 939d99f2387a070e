import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import jaffect
from jaffect import dsp
from jaffect.data import audio, cache, corpus, kinds, sources
from jaffect.errors import BadRecording


def tones(rate, seconds=1.0):
    time = np.arange(round(rate * seconds)) / rate
    return 0.3 * np.sin(2 * np.pi * 220 * time) + 0.2 * np.sin(2 * np.pi * 1330 * time)


def error(found, expected):
    assert len(found) == len(expected)
    return np.abs(found - expected)[400:-400].max()


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels", "tolerance"),
    [
        ("a.wav", "PCM_U8", 11025, 1, 0.02),
        ("a.wav", "PCM_16", 44100, 2, 1e-4),
        ("a.WAV", "PCM_24", 96000, 6, 1e-4),
        ("a.wav", "PCM_32", 16000, 1, 1e-6),
        ("a.wav", "FLOAT", 22050, 1, 1e-4),
        ("a.wav", "ULAW", 8000, 1, 0.02),
        ("a.flac", "PCM_16", 48000, 2, 1e-4),
        ("a.ogg", "VORBIS", 44100, 1, 0.05),
        ("a.opus", "OPUS", 48000, 1, 0.08),
        ("a.mp3", "MPEG_LAYER_III", 44100, 2, 0.02),
        ("a.sph", "ULAW", 8000, 2, 0.02),
        ("a.sph", "PCM_16", 20000, 1, 1e-4),
    ],
)
def test_every_format_gives_the_same_sound(tmp_path, name, subtype, rate, channels, tolerance):
    sound = tones(rate, 7)[:, None] * (np.linspace(0.5, 1.5, channels) if channels > 1 else 1)
    container = {"a.opus": "OGG", "a.sph": "NIST"}.get(name)
    soundfile.write(tmp_path / name, sound, rate, subtype, format=container)
    assert error(audio.read(tmp_path / name), tones(16000, 7)) < tolerance
    assert error(audio.read(tmp_path / name, 2, 3), tones(16000)) < tolerance * 10


@pytest.mark.parametrize(
    ("array", "tolerance"),
    [
        ((tones(44100) * 2**15).astype(np.int16), 1e-4),
        ((tones(44100) * 2**31).astype(np.int32), 1e-4),
        ((tones(44100) * 128 + 128.5).astype(np.uint8), 0.01),
        (np.stack([tones(44100)] * 2), 1e-4),
        (np.stack([tones(44100)] * 2, axis=1), 1e-4),
    ],
)
def test_arrays_are_scaled_by_their_type(array, tolerance):
    assert error(audio.read(audio.Samples(array, 44100)), tones(16000)) < tolerance


@pytest.mark.parametrize(
    ("array", "rate", "reason"),
    [
        (np.ones(900, np.int64), 16000, "sample type"),
        (np.ones((20, 900)), 16000, "not one recording"),
        (np.ones(900), 16, "sample rate"),
        (np.full(900, np.inf), 16000, "not finite"),
        (np.broadcast_to(0.0, 25 * 3600 * 8000), 8000, "too long"),
    ],
)
def test_bad_arrays_get_a_reason(array, rate, reason):
    with pytest.raises(BadRecording, match=reason):
        audio.read(audio.Samples(array, rate))


@pytest.mark.parametrize("kind", ["wav", "flac", "aiff", "sph", "ogg", "mp3", "w64", "rf64", "au"])
def test_a_cut_off_file_is_corrupt(tmp_path, kind):
    path, container = tmp_path / f"a.{kind}", {"sph": "NIST"}.get(kind)
    noise = np.random.default_rng(0).normal(0, 0.1, 80000)
    soundfile.write(path, noise, 16000, format=container)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(BadRecording, match="corrupt"):
        audio.read(path)


def test_an_mp3_is_cut_off_only_if_it_states_its_length(tmp_path):
    path, tag = tmp_path / "a.mp3", b"ID3\3\0\0\0\0\1\0" + bytes(128)
    soundfile.write(path, tones(16000), 16000, bitrate_mode="CONSTANT", compression_level=0.5)
    whole = path.read_bytes()
    path.write_bytes(tag + whole[: len(whole) // 2])
    with pytest.raises(BadRecording, match="cut off"):
        audio.read(path)
    path.write_bytes(tag + whole.replace(b"Info", bytes(4)))
    assert len(audio.read(path)) >= len(tones(16000))


@pytest.mark.parametrize(
    ("start", "way_out"),
    [
        (b"NIST_1A\n   1024\nsample_coding -s27 ulaw,embedded-shorten-v2.00\n", "sph2pipe"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_files_that_corpora_come_with_name_their_remedy(tmp_path, start, way_out):
    (tmp_path / "a.wav").write_bytes(start.ljust(2048))
    with pytest.raises(BadRecording, match=way_out):
        audio.read(tmp_path / "a.wav")


def test_a_wav_written_to_a_pipe_is_whole(tmp_path):
    soundfile.write(tmp_path / "a.wav", tones(16000), 16000)
    data = bytearray((tmp_path / "a.wav").read_bytes())
    data[4:8] = data[40:44] = b"\xff" * 4
    (tmp_path / "a.wav").write_bytes(data)
    assert error(audio.read(tmp_path / "a.wav"), tones(16000)) < 1e-4


@given(st.lists(st.integers(0, 90), max_size=9), st.integers(8, 60), st.integers(0, 7))
def test_pieces_tile_the_stream(sizes, size, overlap):
    whole = np.arange(sum(sizes), dtype=np.float32)
    *full, last = audio.pieces(iter(np.split(whole, np.cumsum(sizes, dtype=int))), size, overlap)
    for k, piece in enumerate(full):
        np.testing.assert_array_equal(piece, whole[k * size : (k + 1) * size + overlap])
    np.testing.assert_array_equal(last, whole[len(full) * size :])
    assert len(last) < 2 * size


@pytest.mark.parametrize("in_memory_bytes", [1 << 30, 1000])
def test_features_of_a_long_recording_have_no_seams(monkeypatch, in_memory_bytes):
    monkeypatch.setattr("jaffect.tasks.features._IN_MEMORY_BYTES", in_memory_bytes)
    sound = np.random.default_rng(0).standard_normal(45 * 16000 + 77, np.float32)
    (found,) = jaffect.features("logmel", sound, sample_rate=16000)
    np.testing.assert_allclose(found.values, dsp.log_mel(sound), atol=1e-3)
    np.testing.assert_allclose(found.times[[0, -1]], [0.01, 44.99])


def test_the_cache_follows_content_and_settings_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("JAFFECT_CACHE", str(tmp_path / "cache"))
    decoded, blocks = [], audio.blocks
    monkeypatch.setattr(audio, "blocks", lambda *args: decoded.append(1) or blocks(*args))

    def load(name, kind="logmel"):
        rows = sources.inputs(tmp_path / name)
        return corpus.load(rows, cache.digests(rows), kinds.get(kind), {}).frames

    soundfile.write(tmp_path / "a.wav", tones(16000), 16000)
    first = load("a.wav")
    (tmp_path / "a.wav").rename(tmp_path / "b.wav")
    np.testing.assert_array_equal(load("b.wav"), first)
    assert len(decoded) == 1
    (entry,) = (tmp_path / "cache").rglob("*.npz")
    entry.write_bytes(entry.read_bytes()[:900] + b"damage" + entry.read_bytes()[906:])
    np.testing.assert_array_equal(load("b.wav"), first)
    assert load("b.wav", "mfcc").shape[1] == 13
    soundfile.write(tmp_path / "b.wav", tones(16000, 2), 16000)
    assert len(load("b.wav")) == 199
