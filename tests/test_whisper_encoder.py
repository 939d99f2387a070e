"""The encoder as array code: it needs no files, and runs on a bare accelerator host."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny_whisper
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import whisper as peer
from jaffect.errors import InputError
from jaffect.models import whisper, whisper_clips
from jaffect.models.whisper_clips import ClipEncoder


def sounds(*lengths):
    """Chirps in noise, at levels far enough apart that each needs its own floor."""
    rng = np.random.default_rng(0)
    return [
        (np.sin(np.arange(n) ** 2 / n * rng.uniform(0.1, 1)) + rng.normal(0, 0.01, n)).astype("f")
        * (np.arange(n) % 8000 < 6000)
        * np.float32(10 ** -(i % 3))
        for i, n in enumerate(lengths)
    ]


def converted(shape=tiny_whisper.SMALL):
    tensors = tiny_whisper.tensors(shape)
    return whisper.from_transformers(tiny_whisper.config(shape), tensors.__getitem__)


@pytest.fixture(scope="module")
def encoder():
    return ClipEncoder(*converted(), jnp.float32)


def reference(shape, clips):
    """Each clip's `[layers + 1, frames, width]`; for 30 s, from the stock call."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model, extractor = peer.torch_encoder(**shape), transformers.WhisperFeatureExtractor()
    model.load_state_dict({k: torch.from_numpy(v) for k, v in tiny_whisper.tensors(shape).items()})

    @torch.inference_mode()
    def one(clip):
        options = {"sampling_rate": 16_000, "padding": "longest", "return_tensors": "pt"}
        mel = extractor(clip, **options).input_features
        if len(clip) == 480_000:
            return torch.cat(model(mel, output_hidden_states=True).hidden_states).numpy()
        return torch.cat(peer.torch_states(model, mel)).numpy()

    return [one(clip) for clip in clips]


def test_agrees_with_transformers_at_whisper_bases_shape():
    clips = sounds(16_000, 40_159, 23_200)
    expected, parts = reference(peer.BASE, clips), converted(peer.BASE)
    for states, want in zip(ClipEncoder(*parts, jnp.float32).states(clips), expected, strict=True):
        np.testing.assert_allclose(states, want[-1], atol=1e-3)
    if jax.default_backend() != "cpu":
        half = ClipEncoder(*parts)
        assert half.module.dtype != jnp.float32
        np.testing.assert_allclose(half.means(clips), [e.mean(1) for e in expected], atol=0.03)


def test_every_layer_agrees_with_transformers_from_20_ms_to_30_s(encoder):
    clips = sounds(480_000, 320, 479, 480, 330_000, 100_001, 130_000, 7_777)
    expected = reference(tiny_whisper.SMALL, clips)
    np.testing.assert_allclose(encoder.means(clips), [e.mean(1) for e in expected], atol=1e-4)
    for states, want in zip(encoder.states(clips[1:4], 1), expected[1:4], strict=True):
        np.testing.assert_allclose(states, want[1], atol=1e-3)


@given(st.lists(st.integers(320, 90_000), min_size=2, max_size=12))
def test_a_clip_does_not_depend_on_its_batch(encoder, lengths):
    clips = sounds(*lengths)
    together = encoder.means(clips)
    for i in (0, -1):
        np.testing.assert_allclose(together[i], encoder.means([clips[i]])[0], atol=2e-5)


def test_an_overflowing_neighbour_does_no_harm(encoder):
    clip, other = sounds(9_000, 12_000)
    beside = encoder.means([clip, other * np.float32(1e30)])
    np.testing.assert_allclose(beside[0], encoder.means([clip])[0], atol=2e-5)


def test_attending_by_row_and_by_clip_are_the_same():
    module, params = converted()
    spans = whisper.Spans(np.array([[0, 51, 0], [0, 0, 0]]), np.array([[99, 297, 0], [400, 0, 0]]))
    mel = np.random.default_rng(0).standard_normal((2, 400, 80), np.float32)
    by_row, by_clip = (
        np.asarray(jax.jit(module.clone(by_clip=way).apply)({"params": params}, mel, spans))
        for way in (False, True)
    )
    inside = np.asarray(spans.places(400)[0][:, ::2] >= 0)
    assert inside.sum() == 50 + 149 + 200
    np.testing.assert_allclose(by_row[:, inside], by_clip[:, inside], atol=2e-5)


def test_half_precision_stays_close(encoder):
    clips = sounds(16_000, 30_000)
    error = np.subtract(ClipEncoder(*converted(), jnp.float16).means(clips), encoder.means(clips))
    assert 0 < np.abs(error).max() < 0.01


@given(st.lists(st.integers(2, 1501), max_size=200), st.integers(1, 8), st.booleans())
def test_packing_places_every_clip_once(needs, devices, on_cpu):
    calls = list(whisper_clips._calls(needs, devices, on_cpu))
    assert sorted(c for _, rows in calls for row in rows for c in row) == list(range(len(needs)))
    for size, rows in calls:
        assert len(rows) % devices == 0
        assert max(sum(needs[clip] for clip in row) for row in rows) <= size


def test_packing_wastes_little_of_a_corpus():
    needs = np.random.default_rng(0).integers(60, 220, 535).tolist()
    room = sum(size * len(rows) for size, rows in whisper_clips._calls(needs, 2, True))
    assert sum(needs) / room > 0.95


@pytest.mark.parametrize("shape", [319, 480_001, (2, 16_000)])
def test_clips_that_whisper_cannot_take_are_refused(encoder, shape):
    with pytest.raises(InputError, match="20 ms to 30 s"):
        encoder.means([np.zeros(shape, np.float32)])
