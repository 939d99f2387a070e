import gc
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaffect.data import batches


def numbered(lengths):
    """Frame t of clip i is (i + 1, t)."""
    return batches.Clips.of(
        [np.stack([np.full(n, i + 1), np.arange(n)], 1).astype("f") for i, n in enumerate(lengths)]
    )


def sequences(clips, weights=None, **options):
    weights = np.ones((1, len(clips))) if weights is None else weights
    return batches.Sequences(clips, weights, np.eye(len(clips)), seed=0, **options)


LENGTHS = st.lists(st.integers(1, 1500), min_size=1, max_size=30)


@given(LENGTHS, st.integers(1, 9), st.sampled_from([0, 100, 300]))
def test_an_epoch_gives_an_unbroken_stretch_of_every_clip_once(lengths, size, crop):
    plan, seen = sequences(numbered(lengths), size=size, crop=crop), []
    for step in range(plan.steps_per_epoch, 2 * plan.steps_per_epoch):
        batch = plan(step)
        for row in np.flatnonzero(batch["weight"][0]):
            frames, clip = (
                batch["frames"][row, : batch["lengths"][row]],
                batch["target"][row].argmax(),
            )
            assert len(frames) == min(lengths[clip], crop or 9999)
            assert (frames[:, 0] == clip + 1).all()
            assert (np.diff(frames[:, 1]) == 1).all()
            seen.append(clip)
    assert sorted(seen) == list(range(len(lengths)))


@given(LENGTHS, st.integers(1, 5), st.integers(0, 6))
def test_inference_has_every_clip_whole_and_apart_in_few_shapes(lengths, stride, gap):
    clips, seen, shapes = numbered(lengths), [], set()
    for places, batch in batches.packed(clips, stride, gap):
        shapes.add(batch["frames"].shape[:2])
        seen += places[:, 0].tolist()
        np.testing.assert_array_equal(batch["mask"], batch["frames"][..., 0] > 0)
        for clip, row, first in places:
            after = batch["frames"][row, first:]
            np.testing.assert_array_equal(after[: lengths[clip]], clips[clip])
            assert first % stride == 0 and not after[lengths[clip] :][:gap].any()
    assert sorted(seen) == list(range(len(lengths)))
    assert shapes <= {(128, 1), (16, 1024), (8, 2048)}


def test_mixup_blends_targets_like_frames_and_never_uses_a_held_out_clip():
    clips, allowed = numbered(range(20, 40)), np.arange(20) % 3 > 0
    plan = sequences(clips, allowed[None], size=8, crop=16, stretch=0.2, mixup=1.0)
    for batch in map(plan, range(12)):
        blend = batch["target"] @ np.arange(1, 21)
        np.testing.assert_allclose(batch["frames"][:, 3, 0], blend, rtol=1e-5)
        assert (np.count_nonzero(batch["target"][batch["lengths"] > 0], axis=1) == 2).all()
        assert not batch["target"][batch["weight"][0] > 0][:, ~allowed].any()


def test_windows_stay_inside_their_clip():
    lengths = np.array([3, 8, 1])
    batch = batches.Windows(numbered(lengths), np.eye(3), size=200, width=5, seed=0)(4)
    clip, centre = batch["frames"][:, 2].astype(int).T
    assert len(set(zip(clip, centre, strict=True))) == lengths.sum()
    assert (batch["frames"][..., 0] == clip[:, None]).all()
    at = centre[:, None] + np.arange(-2, 3)
    np.testing.assert_array_equal(batch["inside"], (at >= 0) & (at < lengths[clip - 1, None]))
    np.testing.assert_array_equal(batch["weight"].argmax(axis=0), clip - 1)


def test_moments_come_from_each_member_s_own_clips():
    clips = numbered([5, 9, 4])
    mean, covariance = clips.moments(
        np.array([[True, False, True], [True, True, True]]), np.zeros(2)
    )
    for member, frames in enumerate([np.vstack([clips[0], clips[2]]), clips.frames]):
        np.testing.assert_allclose(mean[member], frames.mean(axis=0), rtol=1e-6)
        np.testing.assert_allclose(covariance[member], np.cov(frames.T, bias=True), atol=1e-9)


def test_tf_data_gives_the_plan_s_batches_from_any_step():
    pytest.importorskip("tensorflow")
    from jaffect.data import pipeline

    plan = sequences(numbered([10, 300, 20, 600, 30]), size=2, crop=0)
    for step, batch in zip(range(3, 11), pipeline.stream(plan, 11)(3), strict=True):
        np.testing.assert_equal(batch, plan(step))


def test_a_finished_stream_lets_go_of_its_data_without_a_collection():
    from jaffect.data import pipeline

    plan = sequences(numbered([10, 20]), size=2, crop=0)

    def batch_at(step):
        return plan(step)

    held = weakref.ref(batch_at)
    gc.disable()
    try:
        assert len(list(pipeline.stream(batch_at, 3)(0))) == 3
        del batch_at
        assert held() is None
    finally:
        gc.enable()
