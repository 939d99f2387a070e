"""Pictures and labels as users have them give the right crops, or the true reason."""

import struct
import sys
import zlib

import drawn_faces as drawn
import invented
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from jaffect import InputError
from jaffect.data import face_finder, face_listings, face_sets, sources

pytest.importorskip("cv2")

CROPPING = face_sets.Cropping(24, 64)
BOX = ["x", "y", "width", "height"]
PHOTO = drawn.photo((drawn.face(smile=1), 30, 30))
PAIR = drawn.photo((drawn.face(), 10, 30), (drawn.face(person=1, side=100), 150, 40))
WALL = Image.fromarray(np.random.default_rng(0).integers(90, 130, (180, 260), np.uint8))


def crop(given):
    return face_sets.crop(face_listings.unlabelled(given), CROPPING)


def coded(*given, present_from=0):
    return face_sets.coded(sources.paths(given), CROPPING, present_from)


def _deep(bits):
    return Image.fromarray((np.asarray(PHOTO.convert("L")) * ((2**bits - 1) / 255)).astype("u2"))


def _hidden_second_face():
    image, alpha = PHOTO.convert("RGBA"), np.full((180, 260), 255, np.uint8)
    image.paste(drawn.face(side=80), (175, 40))
    alpha[:, 175:] = 0
    image.putalpha(Image.fromarray(alpha))
    return image


def _tagged(orientation):
    (exif := Image.Exif())[0x0112] = orientation
    return {"exif": exif, "quality": 95}


@pytest.mark.parametrize(
    ("name", "image", "options"),
    [
        ("grey.png", PHOTO.convert("L"), {}),
        ("rgba.png", _hidden_second_face(), {}),
        ("palette.gif", PHOTO.convert("L").convert("P"), {}),
        ("16.png", _deep(16), {}),
        ("12_in_16.tif", _deep(12), {}),
        ("float.tif", Image.fromarray(np.asarray(PHOTO.convert("L"), "f") / 255), {}),
        ("cmyk.jpg", PHOTO.convert("CMYK"), {"quality": 95}),
        ("phone.JPG", PHOTO.transpose(Image.Transpose.ROTATE_90), _tagged(6)),
        ("selfie.jpg", PHOTO.transpose(Image.Transpose.FLIP_LEFT_RIGHT), _tagged(2)),
        ("is_png.jpg", PHOTO, {"format": "PNG"}),
        ("with_preview.jpg", PHOTO, {"format": "MPO", "save_all": True, "append_images": [WALL]}),
        ("ünï 100%d.webp", PHOTO, {"lossless": True}),
    ],
)
def test_every_way_to_save_a_photo_gives_the_same_face(tmp_path, name, image, options):
    image.save(tmp_path / name, **options)
    faces = crop([PHOTO, tmp_path / name])
    assert faces.table["status"].tolist() == ["ok", "ok"] and not faces.table["rotation"].any()
    np.testing.assert_allclose(faces.table[BOX], [[28, 27, 126, 126]] * 2, atol=6)
    assert np.abs(np.diff(faces[np.arange(2)].astype(int), axis=0)).mean() < 4


def test_arrays_of_any_scale_give_the_same_face():
    pixels = np.asarray(PHOTO)
    faces = crop([pixels, pixels / 255, pixels.astype(float), np.stack([pixels[..., 0]] * 2)])
    assert faces.text("file").tolist() == [
        "array 0",
        "array 1",
        "array 2",
        "array 3[0]",
        "array 3[1]",
    ]
    assert faces.found.all() and len(set(faces.digests())) == 1


def test_a_photo_that_lost_its_orientation_tag_is_turned_upright():
    faces = crop([PHOTO, PHOTO.transpose(Image.Transpose.ROTATE_270)])
    assert faces.table["rotation"].tolist() == [0, 90]
    assert np.abs(np.diff(faces[np.arange(2)].astype(int), axis=0)).mean() < 2


def test_a_large_photo_s_box_is_in_its_own_pixels():
    box = crop(PHOTO.resize((1560, 1080))).table[BOX]
    np.testing.assert_allclose(box / 6, [[28, 27, 126, 126]], atol=6)


def test_several_faces_each_get_a_row_the_largest_first():
    table = crop(PAIR).table
    assert table["face"].tolist() == [1, 2] and table["x"].tolist() == pytest.approx(
        [8, 148], abs=6
    )


def _png_header(width, height):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"")


def test_each_bad_picture_keeps_its_row_and_gives_its_reason(tmp_path):
    for name in ("cut.jpg", "cut.png"):
        PHOTO.save(path := tmp_path / name)
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    WALL.save(tmp_path / "wall.png")
    Image.new("L", (48, 48)).save(tmp_path / "blank.png")
    drawn.face(side=8).save(tmp_path / "tiny.png")
    contents = {"empty.jpg": b"", "text.jpg": b"hello", "a.heic": b"ftypheic", "text.mp4": b"hello"}
    contents |= {"huge.png": _png_header(9000, 9000), "bomb.png": _png_header(60_000, 60_000)}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    reasons = {
        "cut.jpg": "truncated",
        "cut.png": "truncated",
        "wall.png": "no face",
        "blank.png": "no face: the picture is blank",
        "tiny.png": "too small",
        "empty.jpg": "unreadable: the file is empty",
        "text.jpg": "unreadable: not an image",
        "a.heic": "unreadable: .heic is not read",
        "text.mp4": "unreadable: not a video",
        "huge.png": "too large: 9000 x 9000",
        "bomb.png": "too large",
        "gone.png": "missing",
    }
    statuses = crop([tmp_path / name for name in reasons]).text("status")
    assert [s[: len(r)] for s, r in zip(statuses, reasons.values(), strict=True)] == [
        *reasons.values()
    ]
    assert len(crop(tmp_path)) == len(reasons) - 1


def test_a_video_gives_a_row_for_each_face_and_frame(tmp_path):
    table = crop(drawn.video(tmp_path / "a.mp4", [PHOTO, WALL, PAIR], "mp4v")).table
    assert table[["frame", "face"]].to_numpy().tolist() == [[0, 1], [1, 0], [2, 1], [2, 2]]
    assert table["status"][1].startswith("no face")


def test_a_phone_video_s_rotation_is_honoured(tmp_path):
    path = drawn.video(tmp_path / "a.mp4", [PHOTO.transpose(Image.Transpose.ROTATE_90)], "mp4v")
    content = bytearray(path.read_bytes())
    matrix = content.index(b"tkhd") + 44
    struct.pack_into(">5i", content, matrix, 0, 1 << 16, 0, -(1 << 16), 0)
    path.write_bytes(content)
    table = crop(path).table
    np.testing.assert_allclose(table[[*BOX, "rotation"]], [[28, 27, 126, 126, 0]], atol=6)


def test_a_truncated_video_keeps_its_frames_and_says_where_it_ends(tmp_path):
    path = drawn.video(tmp_path / "a.avi", [drawn.face(person=i, side=64) for i in range(40)])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    *frames, last = crop(path).text("status")
    assert (
        set(frames) == {"ok"}
        and last == f"truncated: the video ends after {len(frames)} of 40 frames"
    )


def test_a_manifest_picks_frames_in_its_own_order(tmp_path):
    images = [drawn.face(person=i, side=48) for i in range(4)]
    drawn.video(tmp_path / "a.avi", images)
    images[0].save(tmp_path / "a.png")
    (tmp_path / "m.csv").write_text(
        "Video;Frame\na.avi;3\na.png;77\na.avi;9\na.avi;1\n;\na.avi;3\n"
    )
    faces, whole = crop(tmp_path / "m.csv"), crop(tmp_path / "a.avi")
    assert faces.table["frame"].tolist() == [3, 77, 9, 1, 3]
    assert faces.text("status")[2].startswith("no such frame")
    np.testing.assert_array_equal(faces[np.array([0, 3, 4])], whole[np.array([3, 1, 3])])


def test_without_opencv_crops_are_read_and_photos_name_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    assert crop(drawn.face(side=48)).found.all()
    with pytest.raises(InputError, match=r"jaffect\[faces\]"):
        crop(PHOTO)


@pytest.fixture
def table(tmp_path):
    drawn.face(side=48).save(tmp_path / "a.png")

    def write(header, *rows):
        lines = [f"file,subject,{header}", *(f"a.png,01,{row}" for row in rows)]
        (tmp_path / "m.csv").write_text("\n".join(lines))
        return tmp_path / "m.csv"

    return write


def test_labels_are_read_as_coders_write_them(table):
    data = coded(table("AU01,au 12,AU4_c", "0,B,TRUE", "3,0,false", "9,,NA", "1,E,-1"))
    assert data.units == [1, 4, 12] and data.faces.text("subject")[0] == "01"
    assert data.labels.tolist() == [[0, 1, 1], [1, 0, 0], [-1, -1, -1], [1, -1, 1]]


def test_the_intensity_threshold_leaves_presence_labels_alone(table):
    assert coded(table("AU1", 0, 1, 2), present_from=2).labels.ravel().tolist() == [0, 0, 1]
    assert coded(table("AU1", 0, 1, 1), present_from=2).labels.ravel().tolist() == [0, 1, 1]
    mixed = coded(table("AU1,AU2", "0,0", "1,1", "1,3"), present_from=2)
    assert mixed.labels.T.tolist() == [[0, 1, 1], [0, 0, 1]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("AU1", 0, 7), "row 3: `AU1` must be 0 or 1, or an intensity"),
        (("AU1", 0, "maybe"), "row 3: `AU1` is 'maybe'"),
        (("AU1,AU01", "0,1"), "`AU1` and `AU01` are the same"),
        (("emotion", "joy"), "no column such as `AU1`"),
        (("AU1,frame", "1,0.5"), "row 2: `frame` must be a whole number"),
    ],
)
def test_bad_cells_are_named(table, cells, message):
    with pytest.raises(InputError, match=message):
        coded(table(*cells))


def test_training_keeps_faceless_rows_and_refuses_unreadable_ones(tmp_path, monkeypatch):
    small = drawn.photo((drawn.face(), 10, 30), (drawn.face(side=50), 190, 40))
    for name, image in {"a": PHOTO, "b": small, "c": PAIR, "d": WALL}.items():
        image.save(tmp_path / f"{name}.png")
    frame = pd.DataFrame({"file": [str(tmp_path / f"{n}.png") for n in "abcd"], "AU1": 1})
    first = coded(frame).faces
    reasons = [status.partition(":")[0] for status in first.text("status")]
    assert reasons == ["ok", "ok", "several faces", "no face"] and first.table["x"][1] < 20
    with pytest.raises(InputError, match="2 of 2 pictures give no face"):
        coded(frame[2:])
    with pytest.raises(InputError, match=r"row 4: gone.png: missing"):
        coded(pd.concat([frame, pd.DataFrame({"file": ["gone.png"], "AU1": 1}, [4])]))
    monkeypatch.setattr(face_finder, "find", None)  # What was found is in the cache.
    np.testing.assert_array_equal(coded(frame).faces.digests(), first.digests())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"subject": np.arange(3)}, r"`subject` is \(3,\), for 8 images"),
        ({"aus": np.array([1, 1])}, "different units"),
        ({"intensity": np.zeros((8, 3))}, "for 2 units"),
        ({"images": np.zeros((8, 576))}, r"must be \[faces, height, width\]"),
        ({"images": np.full((8, 24, 24), np.nan)}, "not all finite"),
    ],
)
def test_a_bad_archive_is_refused(tmp_path, change, message):
    np.savez(tmp_path / "a.npz", **drawn.corpus(2, 4) | change)
    with pytest.raises(InputError, match=message):
        coded(tmp_path / "a.npz")


def test_the_three_coded_corpora_are_read_together(tmp_path_factory):
    data = coded(*(invented.corpus(name, tmp_path_factory) for name in ("DISFA", "BP4D", "CK+")))
    assert data.faces.found.all() and set(data.faces.text("domain")) == {"DISFA", "BP4D", "CK+"}
    disfa = data.labels[data.faces.text("domain") == "DISFA"]
    assert disfa[:4, data.units.index(1)].tolist() == [1, 1, 0, 0]  # Intensities 2, 3, 0 and 1.
    assert (disfa[:, data.units.index(7)] == -1).all()


def test_real_photographs_and_video_each_give_their_one_face(real_data):
    table = crop(real_data / "face_detection").table
    assert len(table) == 4 + 51 and set(table["face"]) == {1}
    assert table["rotation"][:4].tolist() == [0, 0, -20, 0]
