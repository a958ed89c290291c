import csv
import io
import json
from collections import deque
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.files import NormalizeJob, add_results, open_input, output_format, results
from cuilink.errors import InputError
from cuilink.schema import Candidate, Mention, Options, Result
from cuilink.tables import cell_text, open_table, replacing

FORMATS = ["csv", "tsv", "xlsx", "jsonl", "parquet"]
HEADER = ["id", "Phrase", "status"]
ROWS = [["00123", "fever", "NA"], ["=1+1", "no é", ""], ["1e5", "", 'a "b",\nc'], ["00123", "fever", " x "]]


class Echo:
    """Names each phrase after itself, and remembers what it was asked."""

    def __init__(self):
        self.asked = []

    def normalize(self, phrases, options):
        self.asked += phrases
        return [self.result(getattr(phrase, "text", phrase)) for phrase in phrases]

    def result(self, text):
        if not text.strip():
            return Result(phrase=text, status="invalid", error="The phrase is blank.")
        fields = {"cui": None, "term_type": "PT", "semantic_types": [], "codes": [], "reason": ""}
        best = Candidate(id="C1", name=text, term=text, similarity=-0.5, confidence=0.25, **fields)
        status = text if text in ("no_match", "ambiguous", "negated") else "matched"
        return Result(
            phrase=text,
            status=status,
            match=None if status == "no_match" else best,
            candidates=[best, best.model_copy(update={"id": "C2"})],
            parts=[Mention(start=0, end=1, text="a", negated=True, match=best)] if text == "parts" else None,
        )


def convert(source, out, service=None, mapper=map, **columns):
    job = NormalizeJob(Options())
    with open_input(source, **columns) as table, replacing(out) as file:
        answer = partial(mapper, partial(job, service or Echo()))
        return add_results(table, file, output_format(out, table.format), job, answer, **columns)


def save(path, header, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in [header, *rows]:
            book.active.append(row)
            for cell in book.active[book.active.max_row]:
                cell.data_type = "s" if cell.data_type == "f" else cell.data_type
        book.save(path)
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist([dict(zip(header, row, strict=True)) for row in rows]), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in rows))
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t").writerows([header, *rows])
    return path


def load(path):
    with open_table(path, ["cuilink_status"]) as table:
        return [dict(zip(table.header, map(cell_text, row.cells), strict=True)) for row in table.rows]


def through(tmp_path, content, name="in.csv", out="out.csv", **given):
    (tmp_path / name).write_bytes(content.encode())
    convert(tmp_path / name, tmp_path / out, **given)
    return tmp_path / out


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("source", FORMATS)
def test_any_format_to_any_format(tmp_path, source, target):
    summary = convert(save(tmp_path / f"in.{source}", HEADER, ROWS), tmp_path / f"out.{target}")
    records = load(tmp_path / f"out.{target}")
    assert [[record[name] for name in HEADER] for record in records] == ROWS
    assert [record["cuilink_name"] for record in records] == ["fever", "no é", "", "fever"]
    assert records[0]["cuilink_similarity"] == "-0.5"
    assert (summary.statuses, summary.distinct) == ({"matched": 3, "invalid": 1}, 3)


@pytest.mark.parametrize("format", FORMATS)
def test_a_second_pass_overwrites_nothing(tmp_path, format):
    first, second = tmp_path / f"1.{format}", tmp_path / f"2.{format}"
    convert(save(tmp_path / "in.csv", HEADER, ROWS), first)
    convert(first, second, column="id")
    assert load(first)[0].items() < load(second)[0].items()
    assert load(second)[0]["cuilink2_name"] == "00123"


@pytest.mark.parametrize("format", FORMATS)
def test_only_column_needs_no_name(tmp_path, format):
    convert(save(tmp_path / f"in.{format}", ["Symptom"], [["fever"], ["cough"]]), tmp_path / "out.csv")
    assert [(r["Symptom"], r["cuilink_name"]) for r in load(tmp_path / "out.csv")] == [
        ("fever",) * 2,
        ("cough",) * 2,
    ]


@pytest.mark.parametrize("content", ["a,b\n1,secret\n", "Title\na;b\n1;secret\n", "a\tb\n1\tsecret\n"])
def test_an_unclear_column_names_the_option(tmp_path, content):
    with pytest.raises(InputError, match="--column") as caught:
        through(tmp_path, content)
    assert "secret" not in str(caught.value).replace(str(tmp_path), "")


def test_excel_csv_keeps_its_dialect_title_and_empty_rows(tmp_path):
    lines = (
        through(tmp_path, "\ufeffWard 3;\r\nn;PHRASE\r\n1;a,b\r\n;\r\n").read_bytes().decode().split("\r\n")
    )
    assert lines[0] == "\ufeffWard 3;"
    assert lines[1].startswith("n;PHRASE;cuilink_status;")
    assert lines[2].startswith("1;a,b;matched;")
    assert set(lines[3]) == {";"}


def test_a_lone_carriage_return_stays_in_its_cell(tmp_path):
    assert [r["n"] for r in load(through(tmp_path, 'n,phrase\n"a\rb",x\n'))] == ["a\rb"]


def test_each_line_of_text_gets_a_status(tmp_path):
    records = load(through(tmp_path, 'a, "b\n\nc\n', "in.txt", "out.txt"))
    assert [(r["phrase"], r["cuilink_status"]) for r in records] == [
        ('a, "b', "matched"),
        ("", "invalid"),
        ("c", "matched"),
    ]


def test_doubt_is_visible(tmp_path):
    none, ambiguous, negated, parts = load(through(tmp_path, "phrase\nno_match\nambiguous\nnegated\nparts\n"))
    assert {value for value in none.values() if value} == {"no_match"}
    assert ambiguous["cuilink_candidates"] == "C1 ambiguous|C2 ambiguous"
    assert (negated["cuilink_status"], negated["cuilink_id"]) == ("negated", "C1")
    assert parts["cuilink_parts"] == "C1 parts (negated)"


def test_our_text_is_never_a_formula(tmp_path):
    (record,) = load(through(tmp_path, "phrase\n=1+1\n"))
    assert record["phrase"] == "=1+1"
    assert not record["cuilink_name"].startswith("=")
    sheet = openpyxl.load_workbook(through(tmp_path, "=A1,phrase\n#N/A,=1+1\x0b\n", out="out.xlsx")).active
    assert {cell.data_type for row in sheet for cell in row if isinstance(cell.value, str)} == {"s"}
    assert sheet["B2"].value == "=1+1_x000B_"


def test_xlsx_keeps_types_and_number_formats(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Ward"
    book.active.append(["phrase", "n", "day", "flag"])
    book.active.append(values := ["fever", 123, datetime(2024, 2, 1), True])
    book.active["B2"].number_format = "00000"
    book.save(tmp_path / "in.xlsx")
    convert(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx")["Ward"]
    assert [cell.value for cell in sheet[2][:4]] == values
    assert sheet["B2"].number_format == "00000"


def test_a_carriage_return_is_read_and_written_as_excel_saves_it(tmp_path):
    service = Echo()
    convert(save(tmp_path / "in.xlsx", ["phrase"], [["fever_x000D_\n"]]), tmp_path / "out.xlsx", service)
    assert service.asked == ["fever\r\n"]
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"].value == "fever_x000D_\n"


def test_what_xlsx_cannot_hold_is_refused_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(InputError, match="Row 2 does not fit"):
        through(tmp_path, f"phrase,note\nfever,{'x' * 40_000}\n", out="out.xlsx")
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_parquet_types_survive_and_reach_every_format(tmp_path):
    table = pa.table(
        {
            "phrase": pa.array(["fever", None]).dictionary_encode(),
            "big": [2**62 + 1, None],
            "day": [date(2024, 2, 1), None],
            "zoned": [datetime(2024, 2, 1, tzinfo=UTC), None],
            "nanoseconds": pa.array([1, None], pa.timestamp("ns")),
            "price": [Decimal("1.10"), None],
            "nested": [{"a": [1.5, float("inf")]}, None],
            "blob": [b"\xff", None],
        }
    )
    pq.write_table(table, tmp_path / "in.parquet")
    for format in FORMATS:
        convert(tmp_path / "in.parquet", tmp_path / f"out.{format}")
        assert load(tmp_path / f"out.{format}")[0]["big"] == str(2**62 + 1)
    assert pq.read_table(tmp_path / "out.parquet").select(table.column_names) == table


def test_json_lines_keep_their_own_spelling(tmp_path):
    lines = ['{"phrase":"\\ud800a","n":1.10}', "", '{"other": {"a": null}} ', "{}"]
    written = through(tmp_path, "\n".join(lines), "in.jsonl", "out.jsonl").read_text().splitlines()
    assert all(out.startswith(line.strip()[:-1]) for line, out in zip(lines, written, strict=True))
    assert [json.loads(line)["cuilink_status"] for line in written if line] == ["matched", "invalid", None]


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_blank_and_repeated_headers_lose_no_column(tmp_path, format):
    (record,) = load(through(tmp_path, "a,a,,phrase,a_2\n1,2,3,4,5\n", out=f"out.{format}"))
    assert list(record.values())[:5] == list("12345")


def test_a_context_column_is_used_unless_turned_off(tmp_path):
    used, unused = Echo(), Echo()
    through(tmp_path, "phrase,context\nRA,a\nRA,b\n", service=used)
    through(tmp_path, "phrase,context\nRA,a\nRA,b\n", service=unused, context_column="")
    assert ([phrase.context for phrase in used.asked], unused.asked) == (["a", "b"], ["RA"])


def reading_ahead(call, batches):
    pending = deque()
    for batch in batches:
        pending.append(batch)
        if len(pending) > 3:
            yield call(pending.popleft())
    yield from map(call, pending)


@pytest.mark.parametrize("mapper", [map, reading_ahead])
def test_each_distinct_phrase_is_asked_once(tmp_path, monkeypatch, mapper):
    monkeypatch.setattr(results, "_BLOCK_ROWS", 7)
    phrases, service = [f"p{number * number % 37}" for number in range(200)], Echo()
    out = through(tmp_path, "\n".join(phrases), "in.txt", service=service, mapper=mapper)
    assert service.asked == list(dict.fromkeys(phrases))
    assert [record["cuilink_name"] for record in load(out)] == phrases


def test_a_failure_leaves_the_earlier_output(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "_BLOCK_ROWS", 1)
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(InputError, match="line 4"):
        through(tmp_path, "n,phrase\n1,a\n2,b\n3,c,surplus\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (tmp_path / "out.csv").touch(0o640)
    assert through(tmp_path, "phrase\na\n").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("format", FORMATS)
def test_a_header_alone_can_go_to_memory(tmp_path, format):
    job, file = NormalizeJob(Options()), io.BytesIO()
    with open_input(save(tmp_path / "in.csv", HEADER, [])) as table:
        summary = add_results(table, file, format, job, partial(map, partial(job, Echo())))
    assert not summary.statuses and not file.closed
