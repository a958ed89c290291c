import csv
import datetime
import io
import json
import sys
import traceback
import tracemalloc
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuilink.errors import InputError
from cuilink.tables import Dialect, open_table, read_records

RECORDS = [{"phrase": "pain, chest", "id": "00123"}, {"phrase": "NA", "id": "932006"}]


def write(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def records(path, **options):
    return [record for _, record in read_records(path, ("phrase", "id"), **options)]


def cells(path, **options):
    with open_table(path, **options) as table:
        return [row.cells for row in table.rows]


@pytest.mark.parametrize(
    "content",
    [
        'phrase,id\n"pain, chest",00123\nNA,932006',
        "\ufeffphrase;id\r\npain, chest;00123\r\nNA;932006\r\n",
        "phrase\tid\rpain, chest\t00123\rNA\t932006\r",
        "sep=;\nphrase;id\npain, chest;00123\nNA;932006\n",
        "Gold, 2025;\n;\n ID ; Phrase \n00123; pain, chest \n;\n\n932006;NA;;\n",
    ],
)
@pytest.mark.parametrize("name", ["table.csv", "table.TSV", "table.txt"])
def test_text_as_spreadsheets_save_it(tmp_path, content, name):
    assert records(write(tmp_path, content, name)) == RECORDS


def test_records_have_their_first_line_and_absent_optional_columns(tmp_path):
    path = write(tmp_path, 'sep=,\nphrase,id\n"a\nb",1\n\nc\n')
    assert list(read_records(path, ["phrase"], ["id", "context"])) == [
        (3, {"phrase": "a\nb", "id": "1", "context": ""}),
        (6, {"phrase": "c", "id": "", "context": ""}),
    ]


def test_a_table_keeps_what_a_writer_needs(tmp_path):
    path = write(tmp_path, "\ufeffsep=;\r\nTitle\r\nx;Phrase;x\r\n 1 ;NA;\r\n\r\n")
    with open_table(path) as table:
        assert (table.preamble, table.header) == ([["Title"]], ["x", "Phrase", "x"])
        assert table.dialect == Dialect(";", "\r\n", bom=True, sep_line=True)
        assert table.column("phrase") == 1
        assert [row.cells for row in table.rows] == [[" 1 ", "NA", ""], ["", "", ""]]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    rows=st.lists(st.lists(st.text(' ,;\t|"\r\n\0aé0\u2028'), min_size=2, max_size=2)),
    delimiter=st.sampled_from(",;\t|"),
)
def test_any_written_cells_come_back_unchanged(tmp_path_factory, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["phrase", "id"], *rows])
    assert cells(write(tmp_path_factory.mktemp("csv"), text.getvalue())) == rows


def test_a_cell_may_exceed_128_kb(tmp_path):
    assert len(records(write(tmp_path, f"phrase,id\n{'x' * 300_000},1\n"))[0]["phrase"]) == 300_000


def test_rows_stream(tmp_path):
    path = write(tmp_path, "phrase,id\n" + f"{'x' * 500},1\n" * 10_000)
    tracemalloc.start()
    rows = sum(1 for _ in read_records(path, ["phrase"]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 10_000
    assert peak < path.stat().st_size / 5


def test_plain_lines_are_whole_phrases(tmp_path):
    path = write(tmp_path, 'pain, chest\r\n\r\n"ouch\n', "phrases.txt")
    assert cells(path) == [["pain, chest"], [""], ['"ouch']]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (b"a, b\nc\n", {}, [["a, b"], ["c"]]),
        (b"n,text\n1,a\n", {"required": ["text"]}, [["1", "a"]]),
        (b'{"phrase": "a"}\n', {"format": "jsonl"}, [["a"]]),
    ],
)
def test_standard_input_is_read_and_left_open(monkeypatch, content, options, expected):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Pipe(content)))
    assert cells(Path("-"), **options) == expected
    assert not sys.stdin.closed


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_named_not_guessed(tmp_path, encoding):
    path = write(tmp_path, "phrase,id\nfièvre,1\n".encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        records(path)
    assert records(path, encoding=encoding) == [{"phrase": "fièvre", "id": "1"}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'phrase,id\na,1\n"secret,2\nb,3\n', "line 3: a cell opens with a quote"),
        ("a.csv", 'phrase,id\n"secret,2\n"b",3\n', "line 2: a cell opens with a quote"),
        ("a.csv", "phrase,id\nsecret, b,3\n", "line 2: more cells"),
        ("a.csv", "secret,1\nb,2\n", "--column"),
        ("a.csv", "", "is empty"),
        ("a.csv", "phrase,phrase\nsecret,b\n", "several columns"),
        ("a.csv", b"phrase\nsecret \xe9\n", "--encoding"),
        ("a.jsonl", '{"phrase": "a"}\n{"phrase": "secret', "line 2"),
        ("a.jsonl", '{"phrase": ["secret"]}', "line 1: column 1 must hold text"),
        ("a.jsonl", '{"secret": 1}', "--column"),
        ("a.xlsx", "secret", "damaged"),
        ("a.parquet", "secret", "damaged"),
        ("a.xls", "secret", ".xlsx"),
    ],
)
def test_errors_name_the_file_and_no_cell(tmp_path, name, content, message):
    with (
        pytest.raises(InputError, match=message) as caught,
        open_table(write(tmp_path, content, name)) as table,
    ):
        [table.text(row, table.column("phrase")) for row in table.rows]
    assert name in str(caught.value)
    assert "secret" not in "".join(traceback.format_exception(caught.value))


def test_a_missing_file_and_an_unknown_encoding(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv"):
        records(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="unknown encoding"):
        records(write(tmp_path, "phrase,id\n"), encoding="klingon")


def test_xlsx_finds_its_sheet_and_keeps_types(tmp_path):
    day = datetime.datetime(2025, 1, 2)
    rows = [["Title"], [], ["Phrase", "ID"], ["pain, chest", "00123", day], [], ["NA", 932006.0, True]]
    path = workbook(tmp_path, notes=[["About"]], data=rows)
    assert records(path) == RECORDS
    assert cells(path) == [["pain, chest", "00123", day], [None] * 3, ["NA", 932006, True]]


def test_xlsx_with_two_fitting_sheets_is_refused(tmp_path):
    with pytest.raises(InputError, match="2 sheets"):
        cells(workbook(tmp_path, one=[["phrase"]], two=[["phrase"]]))


def test_json_lines_have_every_key_and_the_original_line(tmp_path):
    lines = [json.dumps(RECORDS[0]), "", '{"id": 932006, "phrase": "NA", "more": {"a": [1.10]}}']
    path = write(tmp_path, "\n".join(lines), "a.jsonl")
    assert records(path) == RECORDS
    with open_table(path) as table:
        assert table.header == ["phrase", "id", "more"]
        assert [row.original for row in table.rows] == lines


def test_parquet_values_rebuild_the_table(tmp_path):
    original = pa.table(
        {
            "phrase": ["a", None],
            "id": [932006.0, None],
            "at": pa.array([1_000_000_001, None], pa.timestamp("ns")),
        }
    )
    path = tmp_path / "a.parquet"
    pq.write_table(original, path)
    assert records(path) == [{"phrase": "a", "id": "932006"}]
    with open_table(path) as table:
        columns = [list(column) for column in zip(*(row.cells for row in table.rows), strict=True)]
        assert pa.table(columns, schema=table.schema) == original
