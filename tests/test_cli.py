import csv
import io
import json
import os
import shutil
import subprocess
import sys

import openpyxl
import pytest
from conftest import AWKWARD, MODEL
from mock_llm import MockLlm
from server import Server

from app.cli import COMMANDS, main
from app.settings import IndexSettings
from cuilink import Options, Phrase
from cuilink.index.manifest import read_manifest
from cuilink.schema import AnnotateReply, NormalizeReply

FEVER = "C0015967"
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from app.cli import main; sys.exit(main())"


@pytest.fixture(autouse=True)
def environment(monkeypatch, index, tmp_path):
    for name in [name for name in os.environ if name.startswith("CUILINK_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CUILINK_INDEX", str(index))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys, monkeypatch):
    def run(*arguments, stdin=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))))
        code = main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed

    return run


def without_torch(*arguments, **given):
    return subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *arguments], text=True, **given)


def test_help_lists_every_command_without_torch():
    done = without_torch("--help", capture_output=True, check=True)
    assert all(command in done.stdout for command in COMMANDS)


@pytest.mark.parametrize("arguments", [["--version"], *([command, "--help"] for command in COMMANDS)])
def test_help_and_version(arguments, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(arguments)
    assert "cuilink" in capsys.readouterr().out


def test_json_is_the_librarys_reply(run, normalizer):
    out = run(
        "normalize", "pyrexia", "--json", "--top-k", 2, " ", "--context", "A child", "--sources", "SRCA"
    ).out
    phrases = [Phrase(text=text, context="A child") for text in ("pyrexia", " ")]
    results = normalizer.normalize(phrases, Options(top_k=2, sources=["SRCA"]))
    assert json.loads(out) == NormalizeReply(index=normalizer.summary, results=results).model_dump()


def test_flags_override_variables(run, other_index, monkeypatch):
    monkeypatch.setenv("CUILINK_DEVICE", "abacus")
    assert "--device" in run("normalize", "fever", status=1).err
    assert "X1" in run("normalize", "fever", "--index", other_index, "--device", "cpu").out


def test_no_index_means_the_starter(monkeypatch, index, capsys):
    monkeypatch.setattr("indexer.starter.starter_index", lambda: index)
    assert IndexSettings().folder() == index
    assert "starter" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("normalize secret --top-k 0", "--top-k"),
        ("normalize secret --method dense --min-confidence 0.5", "min_confidence"),
        ("normalize secret --index nowhere", "cuilink build"),
        ("normalize secret --llm rewrite", "CUILINK_LLM_BASE_URL"),
        ("normalize secret --output out.csv", "--input"),
        ("normalize secret --input in.csv", "either"),
        ("normalize --input missing.csv", "missing.csv"),
        ("normalize --input in.csv --output ./in.csv", "is the input"),
        ("normalize --input in.csv --output nowhere/out.csv", "nowhere/out.csv"),
        ("normalize --input in.csv --column other", "'other'"),
        ("normalize --input in.csv --output out.xls", ".xls"),
        ("normalize --input in.csv --output out.xlsm", "Name it .xlsx"),
        ("annotate secret --output out.csv", "--output"),
        ("evaluate in.csv", "phrase,id"),
        ("build in.csv --out out --max-length 1", "--max-length"),
        ("train in.csv --out out --epochs 0", "--epochs"),
    ],
)
def test_a_failure_is_one_line_without_the_phrase(run, tmp_path, arguments, named):
    (tmp_path / "in.csv").write_text("phrase\nsecret\n")
    (line,) = run(*arguments.split(), status=1).err.splitlines()
    assert named in line and "secret" not in line
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_a_phrase_that_looks_like_a_flag(run, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["normalize", "fever", "-secret"])
    assert "secret" not in capsys.readouterr().err
    assert run("normalize", "--", "-fever").out.startswith("-fever:")


def test_control_characters_never_reach_the_terminal(run, monkeypatch):
    phrase = "fever\x1b[2J\x9b\x7f"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    outs = [
        run("normalize", *more, stdin=phrase.encode()).out
        for more in ([phrase], ["--input", "-"], [phrase, "--json"])
    ]
    assert all("fever" in out and out.replace("\n", "").isprintable() for out in outs)
    assert json.loads(outs[-1])["results"][0]["phrase"] == phrase


def test_an_interrupt_leaves_no_output(run, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(IndexSettings, "open", interrupt)
    run("normalize", "--input", "-", "--output", "out.csv", stdin=b"fever\n", status=130)
    assert not any(tmp_path.iterdir())


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = without_torch("verify", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_standard_input_to_standard_output(run):
    printed = run("normalize", "--input", "-", stdin=b"pyrexia\nno fever\n\npyrexia\n")
    rows = list(csv.DictReader(printed.out.splitlines(), delimiter="\t"))
    assert [row["cuilink_status"] for row in rows] == ["matched", "negated", "invalid", "matched"]
    assert printed.err.endswith("4 rows, 3 distinct: 2 matched, 1 negated, 1 invalid\n")


def test_another_encoding_comes_back_as_utf8_that_excel_reads(run, tmp_path):
    (tmp_path / "in.csv").write_bytes("n;phrase\n1;Ménière's disease\n".encode("cp1252"))
    command = "normalize", "--input", "in.csv", "--output", "out.csv"
    assert "--encoding" in run(*command, status=1).err
    run(*command, "--encoding", "cp1252")
    assert (tmp_path / "out.csv").read_text("utf-8").startswith("\ufeffn;phrase;")


def test_a_workbook_stays_whole_and_the_user_learns_what_is_not_copied(run, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About"])
    book.create_sheet("Visits").append(["phrase"])
    book.save(tmp_path / "in.xlsx")
    before = (tmp_path / "in.xlsx").read_bytes()
    assert "other sheets" in run("normalize", "--input", "in.xlsx", "--output", "out.xlsx").err
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").sheetnames == ["Visits"]
    assert (tmp_path / "in.xlsx").read_bytes() == before


@pytest.mark.parametrize(
    ("stream", "mode", "arguments"), [("stdin", "r", "- --output in.csv"), ("stdout", "a", "in.csv")]
)
def test_an_input_behind_a_redirect_is_not_written(tmp_path, stream, mode, arguments):
    (tmp_path / "in.csv").write_text("phrase\nfever\n")
    with (tmp_path / "in.csv").open(mode) as file:
        done = without_torch(
            "normalize", "--input", *arguments.split(), stderr=subprocess.PIPE, **{stream: file}
        )
    assert "is the input file" in done.stderr
    assert (tmp_path / "in.csv").read_text() == "phrase\nfever\n"


def test_a_file_may_exceed_the_llms_limit_for_one_request(run, monkeypatch):
    with MockLlm(lambda request: "fever") as mock:
        for name, value in {"BASE_URL": mock.url, "MODEL": "mock", "MAX_PHRASES": "2"}.items():
            monkeypatch.setenv(f"CUILINK_LLM_{name}", value)
        out = run(
            "normalize", "--input", "-", "--llm", "rewrite", "--json", stdin=b"hot\nwarm\nboiling\nhot\n"
        ).out
    assert [json.loads(line)["cuilink_id"] for line in out.splitlines()] == [FEVER] * 4
    assert len(mock.requests) == 3


def test_offsets_point_into_the_original_text(run):
    text = "Seen today.\r\nShe has a fever.\r\nNo nausea.\r\n"
    (annotation,) = AnnotateReply.model_validate_json(
        run("annotate", "--json", stdin=text.encode()).out
    ).results
    found = {text[mention.start : mention.end]: mention.negated for mention in annotation.mentions}
    assert found.items() >= {"fever": False, "nausea": True}.items()
    assert FEVER in run("annotate", text).out


def test_annotate_a_column(run, tmp_path):
    (tmp_path / "in.csv").write_text(f"n,note\n1,She has nausea. No fever.\n2,{'x' * 200_001}\n")
    first, second = map(
        json.loads, run("annotate", "--input", "in.csv", "--column", "note", "--json").out.splitlines()
    )
    assert (first["cuilink_names"], first["cuilink_negated_ids"]) == ("Nausea", FEVER)
    assert first["cuilink_mentions"][0]["start"] == 8
    assert second["cuilink_status"] == "invalid"


def test_a_server_gives_the_same_answers_without_torch(run, index, monkeypatch):
    with Server(index, API_KEYS="a-key-for-this-test") as server:
        assert "key" in run("normalize", "fever", "--server", server.url, status=1).err
        assert "--index" in run("normalize", "fever", "--server", server.url, "--index", "x", status=1).err
        monkeypatch.setenv("CUILINK_API_KEY", server.key)
        for command in ("normalize pyrexia --json", "annotate fever --json", "normalize --input -"):
            remote = without_torch(
                *command.split(), "--server", server.url, input="pyrexia\n", capture_output=True
            )
            assert remote.stdout == run(*command.split(), stdin=b"pyrexia\n").out


def test_build_takes_lists_and_never_overwrites_unasked(run, tmp_path):
    command = "build", AWKWARD, "--out", "ix", "--model", MODEL
    run(*command, "--semantic-types", "T184, T047", "--semantic-types", "T033", "--max-length", 16)
    manifest = read_manifest(tmp_path / "ix")
    assert manifest.options["semantic_types"] == ["T184", "T047", "T033"]
    assert manifest.name_encoder.max_length == 16
    assert "--overwrite" in run(*command, status=1).err


def test_verify_finds_a_flipped_bit(run, index, tmp_path):
    assert "intact" in run("verify").out
    copy = shutil.copytree(index, tmp_path / "copy")
    file = copy / next(iter(read_manifest(copy).files))
    content = file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert "checksum is wrong" in run("verify", copy, status=1).err


def test_calibrate_reports_its_error(run, tmp_path):
    rows = "".join(f"fever for {days} days,{FEVER * (days % 2)}\n" for days in range(40))
    (tmp_path / "gold.csv").write_text("phrase,id\n" + rows)
    assert "cross-validated" in run("calibrate", "gold.csv", "--out", "ix").out
    assert read_manifest(tmp_path / "ix").calibration.rows == 40
