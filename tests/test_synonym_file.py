import csv
import os
import stat
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuilink.errors import InputError
from cuilink.spreadsheet import as_text, from_text
from cuilink.synonym_file import Synonym, SynonymFile

WRITER = """
import sys
from pathlib import Path
from cuilink.synonym_file import SynonymFile

file, name = SynonymFile(Path(sys.argv[1])), sys.argv[2]
print("ready", flush=True)
sys.stdin.readline()
for number in range(int(sys.argv[3])):
    file.add([(f"{name} {number}", "C1")])
    print(f"{name} {number}", flush=True)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "synonyms.csv"


@pytest.fixture
def start_writers(path):
    """Processes that start adding at the same moment, and print each phrase once it is acknowledged."""
    with ExitStack() as stack:

        def start(names, count):
            writers = []
            for name in names:
                command = [sys.executable, "-c", WRITER, path, name, str(count)]
                writer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
                writers.append(stack.enter_context(writer))
                stack.callback(writer.kill)
            assert all(writer.stdout.readline() == "ready\n" for writer in writers)
            for writer in writers:
                writer.stdin.close()
            return writers

        yield start


def pairs(path):
    return [(entry.phrase, entry.id) for entry in SynonymFile(path).entries()]


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_a_missing_file_is_empty_and_is_created_private(path):
    assert pairs(path) == []
    assert not path.exists()
    SynonymFile(path).add([("wobbly", "C1"), ("ward 7", None)])
    assert SynonymFile(path).entries() == [Synonym("wobbly", "C1", 2), Synonym("ward 7", None, 3)]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_adding_and_removing_go_by_the_folded_phrase(path):
    file = SynonymFile(path)
    file.add([("Café spots", "C1"), ("wobbly", "C2")])
    file.add([("café  SPOTS", "C3")])
    assert [id for _, id in pairs(path)] == ["C3", "C2"]
    assert file.remove(["CAFE\u0301 spots", "absent"]) == 1
    assert file.remove(["wobbly"]) == 1
    assert pairs(path) == []


def test_an_edit_keeps_the_rest_of_the_file(path):
    path.write_text('note,id,phrase\n"one,\ntwo",C1,wobbly\nchecked,C2,woozy\n')
    path.chmod(0o640)
    SynonymFile(path).add([("woozy", "C3"), ("new", "C4")])
    assert cells(path) == [
        ["note", "id", "phrase"],
        ["one,\ntwo", "C1", "wobbly"],
        ["checked", "C3", "woozy"],
        ["", "C4", "new"],
    ]
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_short_rows_and_unnamed_columns_survive(path):
    path.write_text("phrase,id,,note\nwobbly\nwoozy,C2,kept,too\n")
    SynonymFile(path).add([("wobbly", "C1")])
    assert pairs(path) == [("wobbly", "C1"), ("woozy", "C2")]
    assert cells(path)[2] == ["woozy", "C2", "kept", "too"]


def test_a_spreadsheets_dialect_is_kept(path):
    path.write_bytes(b"\xef\xbb\xbfphrase;id\r\nwobbly;C1\r\n")
    SynonymFile(path).add([("a;b", "C2")])
    assert path.read_bytes() == b'\xef\xbb\xbfphrase;id\r\nwobbly;C1\r\n"a;b";C2\r\n'


def test_a_link_is_followed(path):
    link = path.with_name("link.csv")
    link.symlink_to(path)
    SynonymFile(link).add([("wobbly", "C1")])
    assert link.is_symlink()
    assert pairs(path) == [("wobbly", "C1")]


def test_awkward_phrases_round_trip_and_stay_text(path):
    phrases = ["=1+1", "-ve test", "+ve", "@home", "'=1+1", "'tis", 'a "b", c; d', "#3", "phrase", "NA", "😷"]
    SynonymFile(path).add([(phrase, "=C1") for phrase in phrases])
    SynonymFile(path).add([("last", "=C1")])
    assert pairs(path) == [(phrase, "=C1") for phrase in [*phrases, "last"]]
    assert not any(cell.startswith(tuple("=+-@")) for row in cells(path) for cell in row)


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("'=+-@ \t\ra"))
def test_guarding_a_cell_can_be_undone(cell):
    assert from_text(as_text(cell)) == cell
    assert not as_text(cell).lstrip(" ").startswith(tuple("=+-@"))


def test_a_conflict_names_its_lines_and_an_add_settles_it(path):
    path.write_text("phrase,id\nwobbly,C1\nwoozy,C2\nwoozy,C2\nWobbly,\n")
    with pytest.raises(InputError, match="lines 2 and 5") as raised:
        pairs(path)
    assert "wobbly" not in str(raised.value).lower()
    SynonymFile(path).add([("wobbly", "C3")])
    assert pairs(path) == [("wobbly", "C3"), ("woozy", "C2")]


@pytest.mark.parametrize(("content", "phrase"), [("name,code\na,C1\n", "b"), ("phrase,id\na,C1\n", " ")])
def test_a_refused_write_changes_nothing(path, content, phrase):
    path.write_text(content)
    with pytest.raises(InputError):
        SynonymFile(path).add([(phrase, "C2")])
    assert path.read_text() == content


def test_the_stamp_changes_when_the_clock_does_not(path, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 0)
    file = SynonymFile(path)
    stamps = [file.stamp()]
    for number in range(10):
        file.add([("wobbly", f"C{number}")])
        stamps.append(file.stamp())
    assert len(set(stamps)) == len(stamps)
    assert SynonymFile(path).stamp() == stamps[-1]


def test_the_stamp_sees_a_copy_that_keeps_size_and_time(path):
    path.write_text("phrase,id\na,C1\n")
    before, stamp = path.stat(), SynonymFile(path).stamp()
    time.sleep(0.02)
    path.write_text("phrase,id\na,C2\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert SynonymFile(path).stamp() != stamp


def test_concurrent_writers_lose_nothing(path, start_writers):
    writers = start_writers("abc", 20)
    while any(writer.poll() is None for writer in writers):
        assert all(id == "C1" for _, id in pairs(path))
        time.sleep(0.01)
    assert {phrase for phrase, _ in pairs(path)} == {f"{name} {n}" for name in "abc" for n in range(20)}


def test_acknowledged_writes_survive_a_kill(path, start_writers):
    SynonymFile(path).add([(f"old {number}", "C2") for number in range(500)])
    acknowledged = {phrase for phrase, _ in pairs(path)}
    for writer in start_writers("abc", 10_000):
        acknowledged.add(writer.stdout.readline().strip())
        time.sleep(0.013)
        writer.kill()
        acknowledged.update(writer.stdout.read().splitlines())
    SynonymFile(path).add([("after", "C3")])
    assert {phrase for phrase, _ in pairs(path)} >= acknowledged | {"after"}


def test_a_lone_carriage_return_stays_in_its_cell(path):
    path.write_bytes(b'phrase,id,note\nwobbly,C1,"a\rb"\n')
    SynonymFile(path).add([("woozy", "C2")])
    assert cells(path)[1:] == [["wobbly", "C1", "a\rb"], ["woozy", "C2", ""]]


def test_another_encoding_gets_a_remedy_that_applies(path):
    path.write_bytes("phrase,id\nfièvre,C1\n".encode("cp1252"))
    file = SynonymFile(path)
    for use in (file.entries, lambda: file.add([("woozy", "C2")])):
        with pytest.raises(InputError, match="save it as CSV UTF-8"):
            use()
