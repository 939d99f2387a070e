"""The real builders encode invented local files. Only their download step is replaced."""

import socket

import invented
import numpy as np
import pytest
import soundfile

from jaffect import InputError
from jaffect.data import archives, sources


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    def offline(*_):
        raise AssertionError("the network was used")

    monkeypatch.setattr(socket.socket, "connect", offline)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("JAFFECT_CACHE", str(tmp_path / "cache"))

    def folder(name, **parts):
        def generators(builder, dl_manager):
            return {part: builder._generate_examples(*given) for part, given in parts.items()}

        if parts:
            monkeypatch.setattr(tfds.builder_cls(name), "_split_generators", generators)
        return sources.paths(f"tfds:{name}")[0]

    return folder


def test_mnist_has_the_arrays_of_keras(prepare, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (3, 28, 28), np.uint8)
    (tmp_path / "x").write_bytes(bytes(16) + images.tobytes())
    (tmp_path / "y").write_bytes(bytes(8) + bytes([0, 1, 2]))
    files = (tmp_path / "x", tmp_path / "y")
    arrays = archives.read(prepare("mnist", train=(3, *files), test=(1, *files)) / "mnist.npz")
    np.testing.assert_array_equal(arrays["x_train"], images[arrays["y_train"]])
    assert (sorted(arrays["y_train"]), arrays["x_test"].shape) == ([0, 1, 2], (1, 28, 28))


def test_spoken_digits_keep_their_samples_and_a_damaged_copy_is_made_again(prepare, tmp_path):
    invented.fsdd(tmp_path / "own")
    folder = prepare("spoken_digit", train=(str(tmp_path / "own"),))
    (folder / "recordings/0_ann_0.wav").write_bytes(b"")
    ours, theirs = sources.labelled("tfds:spoken_digit"), sources.labelled(tmp_path / "own")
    assert [(r.file, r.label, r.split) for r in ours] == [
        (r.file, r.label, r.split) for r in theirs
    ]
    np.testing.assert_equal(soundfile.read(ours[0].source), soundfile.read(theirs[0].source))


def test_crema_d_has_labels_speakers_and_splits(prepare, tmp_path):
    parts = {}
    for part, name in (("train", "1001_IEO_ANG_HI"), ("test", "1002_DFA_SAD_XX")):
        invented.sound(tmp_path / f"{name}.wav")
        parts[part] = ([(str(tmp_path / f"{name}.wav"), name)],)
    rows = sources.labelled(prepare("crema_d", **parts))
    found = [(row.speaker, row.label, row.split) for row in rows]
    assert found == [("1002", "sadness", "test"), ("1001", "anger", "train")]


def test_savee_keeps_its_sample_rate(prepare, tmp_path):
    with pytest.raises(InputError, match=r"(?s)could not prepare savee.*AudioData.zip"):
        prepare("savee")
    invented.sound(clip := tmp_path / "JK/su01.wav", rate=44_100)
    (row,) = sources.labelled(prepare("savee", validation=([str(clip)],)))
    assert (row.speaker, row.label, row.split) == ("JK", "surprise", "validation")
    np.testing.assert_equal(soundfile.read(row.source), soundfile.read(clip))


def test_goemotions_has_text_and_labels(prepare, tmp_path):
    (tmp_path / "a.tsv").write_text('"""No"" way é"\t2\ta\nboth\t2,17\tb\n', encoding="utf-8")
    table = sources.table(prepare("goemotions", validation=(tmp_path / "a.tsv",)), {"text": ()})
    found = zip(table.text("text"), table.text("label"), table.text("emotions"), strict=True)
    assert sorted(found) == [('"No" way é', "anger", "anger"), ("both", "", "anger joy")]
    assert set(table.splits()) == {"validation"}


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="takes crema_d, goemotions, mnist"):
        sources.paths("tfds:cifar10")
