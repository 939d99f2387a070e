import gzip
import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaffect import InputError
from jaffect.data import archives, cells, gathering, grids, manifest, sources, tables

FRAME = pd.DataFrame(
    {
        "File": ["a.wav", "b\\c.wav", "d.wav"],
        "Speaker ID": ["01", "NA", "1"],
        "label": ["Ärger", None, "sad, very"],
        "start": [0.5, np.nan, 62.0],
        "loudness": [-1.25, 1e-7, 3.0],
    }
)


def read(folder, text, spellings=None, **options):
    (folder / "t.csv").write_text(text, encoding="utf-8")
    return tables.read(folder / "t.csv", spellings or {"file": ()}, **options)


def workbook(path, frame):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["Collected in May"]]).to_excel(book, sheet_name="About", header=False)
        frame.to_excel(book, sheet_name="Clips", startrow=2, startcol=1, index=False)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.csv", lambda path: FRAME.to_csv(path)),
        ("t.csv", lambda path: FRAME.to_csv(path, sep=";", decimal=",", encoding="cp1252")),
        ("t.csv", lambda path: FRAME.to_csv(path, decimal=",", quoting=1)),
        ("t.tsv.gz", lambda path: FRAME.to_csv(path, sep="\t", index=False)),
        ("t.xlsx", lambda path: workbook(path, FRAME)),
        ("t.parquet", lambda path: FRAME.set_index("File").to_parquet(path)),
        (None, lambda path: FRAME),
        (None, lambda path: FRAME.convert_dtypes().astype({"label": "category"})),
        (None, lambda path: FRAME.assign(start=pd.to_timedelta(FRAME["start"], "s"))),
    ],
)
def test_every_form_of_a_table_gives_the_same_columns(tmp_path, name, save):
    frame = save(tmp_path / str(name))
    table = sources.table(tmp_path / name if name else frame, manifest.SPELLINGS)
    assert table.files()[1] == (tmp_path if name else Path()) / "b/c.wav"
    assert table.text("speaker").tolist() == ["01", "NA", "1"]
    assert table.labels("label").tolist() == ["Ärger", "", "sad, very"]
    np.testing.assert_array_equal(table.seconds("start"), [0.5, np.nan, 62])
    np.testing.assert_array_equal(table.numbers(["loudness"], dtype=float).T, [FRAME["loudness"]])
    assert [table.is_numeric(name) for name in ("loudness", "file")] == [True, False]
    assert table.headers["speaker"] == "Speaker ID"


def test_a_dataframe_travels_among_paths_unchanged():
    before = FRAME.copy()
    (path,) = sources.paths(sources.paths(FRAME))
    assert (path.name, path.exists(), sources.is_table(path)) == ("DataFrame", True, True)
    assert [row.where for row in sources.labelled([path])][1] == "DataFrame, row 1"
    assert [row.file for row in sources.inputs(FRAME)] == list(FRAME["File"])
    pd.testing.assert_frame_equal(FRAME, before)


@pytest.mark.parametrize("width", [2, 100])
def test_bad_cells_are_named_by_row_and_column(tmp_path, monkeypatch, width):
    monkeypatch.setattr(grids, "_BATCH_BYTES", 64)
    names = [f"F{i}" for i in range(width)]
    lines = [f"{i:02};" + ";".join([f"{i},5"] * width) for i in range(9)]
    for row, cell in {3: "", 5: "inf", 6: "lots", 7: "1e60"}.items():
        lines[row] = lines[row].rpartition(";")[0] + ";" + cell
    table = read(tmp_path, "\n".join(["Title", "", ";".join(["file", *names]), *lines]))
    assert table.text("file")[1] == "01"
    assert table.columns == ["file", *map(str.lower, names)]
    np.testing.assert_array_equal(table.numbers(["f0"])[:, 0], np.arange(9) + 0.5)
    with pytest.raises(InputError) as error:
        table.numbers(table.columns[1:])
    assert str(error.value).splitlines() == [
        "4 cells cannot be used:",
        f"  t.csv, row 7: `{names[-1]}` is empty or NaN",
        f"  t.csv, row 9: `{names[-1]}` is 'inf', not a finite number",
        f"  t.csv, row 10: `{names[-1]}` is 'lots', not a finite number",
        f"  t.csv, row 11: `{names[-1]}` is '1e60', not a finite number",
    ]
    with_gap = table.take(np.arange(9) < 5).numbers(table.columns[-1:], gaps=True)
    np.testing.assert_array_equal(with_gap[:, 0], [0.5, 1.5, 2.5, np.nan, 4.5])


@pytest.mark.parametrize("column", [["999", "1,204"], ["0,5", "1.204"], ["0.5", "1,204"]])
def test_a_separator_that_may_group_thousands_is_refused(tmp_path, column):
    table = read(tmp_path, "file;x\n" + "\n".join(f"a;{cell}" for cell in column))
    with pytest.raises(InputError, match=r"row 3: .* decimal or group thousands"):
        table.numbers(["x"])


def test_numbers_as_spreadsheets_show_them():
    typed = ["+1", "\u22122,5", "1.234,5", "1,234.5", "1E-3", "TRUE", "#N/A", "1,2,3", "0x10"]
    expected = [1, -2.5, 1234.5, 1234.5, 0.001, 1, np.nan, np.inf, np.inf]
    np.testing.assert_array_equal(cells.numbers(pa.array(typed)), expected)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)), st.sampled_from(".,"))
def test_any_number_that_python_prints_is_read_exactly(values, mark):
    typed = [repr(value).replace(".", mark) for value in values]
    for more in ([], ["NA"]):
        found = cells.numbers(pa.array(typed + more, pa.string()))
        assert found[: len(values)].tolist() == values


@given(st.binary(max_size=60), st.sampled_from([b"", b"file,x\n", b'file;x\n"']))
def test_any_bytes_give_a_table_or_a_message(tmp_path_factory, noise, start):
    (path := tmp_path_factory.mktemp("noise") / "t.csv").write_bytes(start + noise)
    try:
        assert len(sources.labelled(path)) > 0
    except InputError as error:
        assert "t.csv" in str(error)


def test_batches_may_end_inside_a_quoted_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(grids, "_BATCH_BYTES", 8)
    table = read(tmp_path, 'file,text\n\na,"one\ntwo\nthree, ""four"""\nb,é\nfile,text\nc\n')
    assert table.text("text").tolist() == ['one\ntwo\nthree, "four"', "é", ""]
    assert table.where(2) == "t.csv, row 6"


@given(st.text("\u2212ÄäéñßŁ€“”日本語 a1", min_size=1).map(str.strip).filter(bool))
def test_valid_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, cell):
    table = read(tmp_path_factory.mktemp("text"), f"file,label\nÄrger.wav,{cell}\n")
    assert table.text("label")[0] == cell


def test_text_without_a_header_or_quoting(tmp_path):
    table = read(tmp_path, '"a\t1\nb"\t2\n', header=["file", "n"], separator="\t", quoted=False)
    assert table.text("file").tolist() == ['"a', 'b"']


def test_a_table_may_lack_every_known_column(tmp_path):
    table = read(tmp_path, "Features\n;f1;f2;f2;\n0;1,5;2;3;\n", need=())
    assert table.columns == ["unnamed_1", "f1", "f2", "f2.1"]
    with pytest.raises(InputError, match="no `x` column; it has file"):
        read(tmp_path, "file\na\n", need=["file", "x"])


def test_workbooks_that_cannot_be_read_say_why(tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Second")):
        sheet.append(["file"])
        sheet.append(["a.wav"])
    book.save(tmp_path / "two.xlsx")
    for name in ("text.xlsx", "old.xls", "text.parquet", "text.csv.gz"):
        (tmp_path / name).write_text("file\na.wav\n")
    reasons = {"two.xlsx": "could each be", "text.xlsx": "damaged", "old.xls": "as .xlsx or CSV"}
    for name, reason in (reasons | {"text.parquet": "Parquet", "text.csv.gz": "damaged"}).items():
        with pytest.raises(InputError, match=reason):
            sources.labelled(tmp_path / name)


def test_tables_past_the_limits_are_refused(tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(grids.LARGEST_BYTES + 1)
    with pytest.raises(InputError, match="limit of 4 GB"):
        sources.labelled(tmp_path / "huge.csv")
    monkeypatch.setattr(gathering, "MOST_CELLS", 5)
    with pytest.raises(InputError, match="limit of 5 cells"):
        read(tmp_path, "file,a,b\nx\ny\n")
    monkeypatch.setattr(grids, "LARGEST_BYTES", 1000)
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"file\n" * 1000))
    with pytest.raises(InputError, match="over the limit"):
        sources.labelled(tmp_path / "bomb.csv.gz")


def test_arrays_are_read_as_numpy_wrote_them(tmp_path):
    x = np.arange(6, dtype=">f4").reshape(2, 3).T
    np.savez_compressed(tmp_path / "a.npz", x=x, names=np.array([b"a", "é".encode()]))
    found = archives.read(tmp_path / "a.npz", need=["x"])
    np.testing.assert_array_equal(found["x"], x)
    assert (found["x"].dtype, found["names"].tolist()) == (np.float32, ["a", "é"])
    assert list(archives.read(tmp_path / "a.npz", only=["names"])) == ["names"]
    with pytest.raises(InputError, match="no array named `y`; it has x, names"):
        archives.read(tmp_path / "a.npz", need=["y"])


def test_unsafe_or_damaged_arrays_are_refused(tmp_path):
    np.savez(tmp_path / "objects.npz", x=np.array([{}]))
    (tmp_path / "pickle.npz").write_bytes(pickle.dumps([1]))
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (1 << 40,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(tmp_path / "boast.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    reasons = {"objects": "Python objects", "pickle": "damaged", "boast": "cut off", "no": "exist"}
    for name, reason in reasons.items():
        with pytest.raises(InputError, match=reason):
            archives.read(tmp_path / f"{name}.npz")


@given(st.integers(0, 10_000), st.integers(1, 255))
def test_a_damaged_archive_never_gives_other_values(tmp_path_factory, place, change):
    np.savez_compressed(path := tmp_path_factory.mktemp("npz") / "a.npz", x=np.arange(50))
    data = bytearray(path.read_bytes())
    data[place % len(data)] ^= change
    path.write_bytes(data)
    try:
        np.testing.assert_array_equal(archives.read(path, need=["x"])["x"], np.arange(50))
    except InputError as error:
        assert "a.npz" in str(error)
