import csv
import gzip
import io
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuilink.errors import InputError, OptionError
from indexer.readers import read_vocabulary, rrf
from indexer.vocabulary import Selection

AWKWARD = Path(__file__).parent / "fixtures" / "awkward-release"
CONSO, STY, CUI = ((AWKWARD / f"{kind}.RRF").read_bytes() for kind in ("MRCONSO", "MRSTY", "MRCUI"))
PLAIN = {"MRCONSO.RRF": CONSO, "MRSTY.RRF": STY, "MRCUI.RRF": CUI}
quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)


def atom(cui, name, source="A", term_type="SY", *, preferred=False, language="ENG", level=0, suppress="N"):
    status = "P" if preferred else "S"
    return f"{cui}|{language}|{status}|L|PF|S|Y|A||||{source}|{term_type}|c|{name}|{level}|{suppress}||\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tables(vocabulary):
    return [table.to_pylist() for table in (vocabulary.concepts, vocabulary.names, vocabulary.retired)]


GZIPPED = {f"{name}.gz": gzip.compress(content) for name, content in PLAIN.items()}
MID_CHARACTER = CONSO.index("é".encode()) + 1
PARTS = {
    "MRCONSO.RRF.ab.gz": gzip.compress(CONSO[100:MID_CHARACTER]),
    "MRCONSO.RRF.aa.gz": gzip.compress(CONSO[:100]),
    "MRCONSO.RRF.ac.gz": gzip.compress(CONSO[MID_CHARACTER:]),
    "MRSTY.RRF.gz": gzip.compress(STY),
}
NLM = {
    "2025ab-1-meta.nlm": zipped(under("2025AB/META", PARTS)),
    "2025ab-2-meta.nlm": zipped({"2025AB/META/MRCUI.RRF.gz": gzip.compress(CUI)}),
    "mmsys.zip": zipped({"config/x": ""}),
}
ZIP = {"umls-2025AB-metathesaurus-full.zip": zipped(under("2025AB/META", PLAIN))}
LAYOUTS = {
    "above META": (under("umls/2025AB/META", PLAIN), ""),
    "gzipped": (under("2025AB", GZIPPED), "2025AB"),
    "one file": (under("2025AB", PLAIN), "2025AB/MRCONSO.RRF"),
    "zip": (ZIP, "umls-2025AB-metathesaurus-full.zip"),
    "zip beside its contents": (ZIP | under("2025AB/META", PLAIN), ""),
    "types beside the zip": (
        {"2025AB.zip": zipped({"MRCONSO.RRF": CONSO}), "MRSTY.RRF": STY, "MRCUI.RRF": CUI},
        "",
    ),
    "nlm folder": (NLM, ""),
    "one nlm": (NLM, "2025ab-1-meta.nlm"),
    "nlm in a zip": ({"full.zip": zipped(under("2025AB-full", NLM))}, "full.zip"),
    "release.dat": (under("META", PLAIN) | {"release.dat": "umls.release.name=2025AB\r\n"}, ""),
    "MRSAB": (PLAIN | {"MRSAB.RRF": "".join(f"{'|' * 9}{v}{'|' * 16}\n" for v in ("2025AB", "1999AA"))}, ""),
    "Windows": (
        under("2025AB", {k: b"\xef\xbb\xbf" + v.replace(b"\n", b"\r\n \r\n") for k, v in PLAIN.items()}),
        "",
    ),
}


@pytest.fixture
def release(tmp_path):
    atoms = [
        atom("C2", "Low", "A"),
        atom("C2", "High", "B"),
        atom("C2", "True name", "LICENSED", "PT", preferred=True, level=3),
        atom("C2", "Fièvre", "AFRE", "PT", preferred=True, language="FRE"),
        atom("C2", "Old", suppress="O"),
        atom("C2", " "),
        atom("C1", "Drug", "A", "PT", preferred=True),
    ]
    definitions = [("A", "N"), ("B", "O"), ("AFRE", "N"), ("LICENSED", "N")]
    files = {
        "MRCONSO.RRF": "".join(atoms),
        "MRSTY.RRF": "C2|T184|||||\nC2|T033|||||\nC1|T999||Novelty|||\n",
        "MRRANK.RRF": "0002|B|SY|N|\n0001|A|SY|N|\n",
        "MRDEF.RRF": "".join(f"C2||||{source}|One\rtwo|{flag}||\n" for source, flag in definitions),
    }
    return write(tmp_path, files)


def test_awkward_strings_survive():
    vocabulary = read_vocabulary(AWKWARD)
    concepts = vocabulary.concepts.to_pylist()
    found = {
        (row["name"].lower(), concepts[row["concept"]]["cui"], concepts[row["concept"]]["name"])
        for row in vocabulary.names.to_pylist()
    }
    with (AWKWARD / "expected.csv").open(encoding="utf-8") as file:
        expected = {(row[0].lower(), row[1], row[2]) for row in csv.reader(file) if row[3] == "reading"}
    assert expected
    assert expected <= found
    assert (vocabulary.kept, vocabulary.dropped) == (58, {"language": 2, "suppressed": 2})
    assert vocabulary.retired["successor"].to_pylist() == ["C1262477", None]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_tables(tmp_path, layout):
    files, source = LAYOUTS[layout]
    vocabulary = read_vocabulary(write(tmp_path, files) / source)
    assert tables(vocabulary) == tables(read_vocabulary(AWKWARD))
    assert vocabulary.release == "2025AB"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (under("2024AA", PLAIN) | ZIP, "several releases.*2025AB.*2024AA"),
        (under("2025AA/a", PLAIN) | under("2025AA/b", PLAIN), "several releases"),
        (PLAIN | {"MGCONSO.RRF": ""}, "several releases"),
        ({"MRSTY.RRF": STY}, "no MRCONSO"),
        ({"MRCONSO.RRF": ""}, "holds no names"),
        ({k: v for k, v in PARTS.items() if ".ab" not in k}, r"part \.ab"),
        ({k: v for k, v in PARTS.items() if ".ac" not in k}, "line 16"),
        ({"MRCONSO.RRF": CONSO[:-2]}, r"MRCONSO\.RRF, line 62: the row is cut"),
        ({"MRCONSO.RRF": CONSO[:-1] + b"C1"}, "line 62: text follows"),
        ({"MRCONSO.RRF": atom("C1", "a") + "\n" + atom("C1", "a|b")}, "line 3"),
        ({"MRCONSO.RRF": atom("", "a")}, "line 1: the CUI"),
        ({"MRCONSO.RRF": CONSO.decode().encode("cp1252")}, "line 16.*--encoding"),
        ({"MRCONSO.RRF.gz": gzip.compress(CONSO)[:-9]}, r"MRCONSO\.RRF\.gz, line \d+"),
        ({"umls.zip": zipped(PLAIN)[:-30]}, r"umls\.zip is cut"),
        (PLAIN | {"MRSTY.RRF": STY[:50]}, r"MRSTY\.RRF, line 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_vocabulary(write(tmp_path, files))


def test_another_encoding(tmp_path):
    write(tmp_path, {name: content.decode().encode("utf-16") for name, content in PLAIN.items()})
    assert tables(read_vocabulary(tmp_path, encoding="utf-16")) == tables(read_vocabulary(AWKWARD))


def test_notes_on_missing_types_and_rows(tmp_path):
    write(
        tmp_path, {"mrconso.zip": zipped({"MRCONSO.RRF": CONSO, "MRFILES.RRF": "MRCONSO.RRF|||18|99|1|\n"})}
    )
    vocabulary = read_vocabulary(tmp_path / "mrconso.zip")
    assert not any(vocabulary.concepts["semantic_types"].to_pylist())
    assert "62 rows where MRFILES.RRF lists 99" in vocabulary.notes[0]
    assert "no MRSTY" in vocabulary.notes[1]
    with pytest.raises(OptionError, match="no semantic types"):
        read_vocabulary(tmp_path, Selection(semantic_groups=["DISO"]))


@quick
@given(cut=st.integers(1, 4000).filter(lambda cut: b"\n" not in CONSO[cut - 1 : cut + 1]))
def test_any_cut_within_a_row_names_its_line(tmp_path_factory, cut):
    folder = write(tmp_path_factory.mktemp("cut"), {"MRCONSO.RRF": CONSO[:cut]})
    with pytest.raises(InputError, match=f"line {len(CONSO[:cut].splitlines())}:"):
        read_vocabulary(folder)


@quick
@given(
    rows=st.lists(
        st.tuples(
            st.sampled_from(["C1", "C2", "C3"]), st.text('"\\,#\t é', max_size=4), st.sampled_from("AB")
        ),
        min_size=1,
    )
)
def test_names_are_grouped_and_ranked_across_blocks(tmp_path_factory, rows):
    rows = [(cui, f"{name}x", source) for cui, name, source in rows]
    files = {
        f"MRCONSO.RRF.a{part}": "".join(atom(*row) for row in rows[at::2]) for at, part in enumerate("ab")
    }
    folder = write(tmp_path_factory.mktemp("rank"), files | {"MRRANK.RRF": "1|B|SY|N|\n"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rrf, "BLOCK_BYTES", 1)
        concepts, names, _ = tables(read_vocabulary(folder))
    expected = sorted(rows[::2] + rows[1::2], key=lambda row: (row[0], row[2] != "B"))
    assert [(concepts[row["concept"]]["id"], row["name"], row["source"]) for row in names] == expected


def test_lines_are_counted_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(rrf, "BLOCK_BYTES", 1)
    with pytest.raises(InputError, match="line 5001:"):
        read_vocabulary(write(tmp_path, {"MRCONSO.RRF": atom("C1", "a") * 5000 + "C1|"}))


def test_defaults(release):
    vocabulary = read_vocabulary(release)
    assert vocabulary.names["name"].to_pylist() == ["Drug", "True name", "High", "Low"]
    assert vocabulary.concepts["semantic_types"].to_pylist() == [["T999"], ["T033", "T184"]]
    assert vocabulary.type_names == {"T033": "Finding", "T184": "Sign or Symptom", "T999": "Novelty"}
    assert vocabulary.dropped == {"language": 1, "suppressed": 1, "blank name": 1}
    assert vocabulary.definitions.to_pylist()[0] == {"concept": 1, "source": "A", "text": "One two"}


@pytest.mark.parametrize(
    ("options", "titles", "names", "defined_by"),
    [
        ({"sources": ["b"]}, ["True name"], ["High"], []),
        ({"term_types": ["SY"]}, ["True name"], ["High", "Low"], ["A", "LICENSED"]),
        ({"languages": ["FRE"]}, ["True name"], ["Fièvre"], ["AFRE"]),
        ({"max_restriction": 0}, ["Drug", "High"], ["Drug", "High", "Low"], ["A"]),
        ({"exclude_sources": ["LICENSED", "A"]}, ["High"], ["High"], []),
        ({"sources": ["A"], "suppressed": True}, ["Drug", "True name"], ["Drug", "Low", "Old"], ["A"]),
        ({"semantic_types": ["novelty"]}, ["Drug"], ["Drug"], []),
        ({"semantic_groups": ["diso"], "sources": ["A"]}, ["True name"], ["Low"], ["A"]),
    ],
)
def test_filters(release, options, titles, names, defined_by):
    vocabulary = read_vocabulary(release, Selection(**options))
    assert vocabulary.concepts["name"].to_pylist() == titles
    assert vocabulary.names["name"].to_pylist() == names
    assert vocabulary.definitions["source"].to_pylist() == defined_by
    assert vocabulary.kept + sum(vocabulary.dropped.values()) == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sources": ["A", "MSH"]}, "--sources.*'MSH'; it has A, AFRE"),
        ({"exclude_sources": ["CPT"]}, "--exclude-sources.*'CPT'"),
        ({"languages": ["en"]}, "--languages.*ENG, FRE"),
        ({"term_types": ["XX"]}, "--term-types.*'XX'"),
        ({"semantic_types": ["T047"]}, "--semantic-types.*'T047'"),
        ({"semantic_types": ["Nonsense"]}, "Nonsense"),
        ({"semantic_groups": ["CHEM"]}, "--semantic-groups.*'CHEM'"),
        ({"sources": ["AFRE"]}, "no name .* is left"),
        ({"semantic_types": ["T999"], "semantic_groups": ["DISO"]}, "no name .* is left"),
    ],
)
def test_a_selection_that_matches_nothing_is_refused(release, options, message):
    with pytest.raises(OptionError, match=message):
        read_vocabulary(release, Selection(**options))


@pytest.mark.parametrize("end", ["|\n", "\n"])
def test_medgen(tmp_path, end):
    files = {
        "MGCONSO.RRF.gz": [
            "#CUI|TS|STT|ISPREF|AUI|SAUI|SCUI|SDUI|SAB|TTY|CODE|STR|SUPPRESS",
            "CN000001|S|PF|Y|||||GTR|SYN|1|Other|N",
            "CN000001|P|PF|Y|||||GTR|PT|1|Own|N",
            "C0015967|P|PF|Y|||||MSH|MH|D1|Fever|N",
        ],
        "MGSTY.RRF.gz": ["#CUI|TUI|STN|STY|ATUI", "C0015967|T184|||"],
        "MGDEF.RRF.gz": ["#CUI|DEF|source|SUPPRESS", "CN000001|Text.|GeneReviews|N"],
    }
    write(tmp_path, {name: gzip.compress((end.join(rows) + end).encode()) for name, rows in files.items()})
    vocabulary = read_vocabulary(tmp_path)
    assert vocabulary.concepts.to_pylist() == [
        {"id": "C0015967", "cui": "C0015967", "name": "Fever", "semantic_types": ["T184"]},
        {"id": "CN000001", "cui": None, "name": "Own", "semantic_types": []},
    ]
    assert vocabulary.definitions.to_pylist() == [{"concept": 1, "source": "GeneReviews", "text": "Text."}]
    with pytest.raises(OptionError, match="--max-restriction"):
        read_vocabulary(tmp_path, Selection(max_restriction=0))
