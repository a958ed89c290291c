"""Stream a pipe-separated RRF file as pyarrow tables. A fault names its file and line."""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from cuilink.errors import InputError
from indexer.readers.archives import READ_ERRORS, Member

BLOCK_BYTES = 1 << 24

_END = ""  # The field after a row's closing "|".
_LAYOUTS = {
    "MRCONSO": "CUI LAT TS LUI STT SUI ISPREF AUI SAUI SCUI SDUI SAB TTY CODE STR SRL SUPPRESS CVF",
    "MRSTY": "CUI TUI STN STY ATUI CVF",
    "MRRANK": "RANK SAB TTY SUPPRESS",
    "MRDEF": "CUI AUI ATUI SATUI SAB DEF SUPPRESS CVF",
    "MRCUI": "CUI1 VER REL RELA MAPREASON CUI2 MAPIN",
    "MRFILES": "FIL DES FMT CLS RWS BTS",
    "MRSAB": "VCUI RCUI VSAB RSAB SON SF SVER VSTART VEND IMETA RMETA SLC SCC SRL TFR CFR CXTY TTYL ATNL LAT "
    "CENC CURVER SABIN SSN SCIT",
    "MGCONSO": "CUI TS STT ISPREF AUI SAUI SCUI SDUI SAB TTY CODE STR SUPPRESS",
    "MGSTY": "CUI TUI STN STY ATUI",
    "MGDEF": "CUI DEF SAB SUPPRESS",
}
KINDS = tuple(_LAYOUTS)
_RETURN_IN_FIELD = re.compile(rb"\r(?<![|\r]\r)(?!\r*\n)")
_SPACES_ONLY = re.compile(rb"^[ \t]+(?=\r?$)", re.MULTILINE)
_PATTERNS = {
    "CUI": r"^[!-~]+$",
    "TUI": r"^[!-~]+$",
    "SRL": r"^[0-9]*$",
    "SUPPRESS": r"^[A-Z]?$",
    "RANK": r"^[0-9]{1,9}$",
    _END: r"^[ \t]*$",
}


@dataclass(frozen=True)
class RrfFile:
    kind: str
    parts: Sequence[Member]  # Joined in this order before lines are split.
    encoding: str | None

    @property
    def name(self) -> str:
        more = f" to {self.parts[-1].path.name}" if len(self.parts) > 1 else ""
        return f"{self.parts[0].path}{more}"

    def read(self, **columns: str) -> pa.Table:
        """The whole file; `id="CUI"` gives the column CUI the name id."""
        empty = pa.schema(dict.fromkeys(columns, pa.string())).empty_table()
        return pa.concat_tables([empty, *self.batches(columns)])

    def batches(self, columns: Mapping[str, str]) -> Iterator[pa.Table]:
        fields = [*_LAYOUTS[self.kind].split(), _END]
        for line, block in self._blocks():
            if line == 1 and (header := re.match(rb"#CUI\|[^\r\n]*", block)):  # MedGen names its columns.
                fields = (
                    header[0][1:].decode(errors="replace").strip().upper().replace("SOURCE", "SAB").split("|")
                )
                block = block[header.end() :]
                if missing := sorted(set(columns.values()) - set(fields)):
                    raise InputError(f"{self.name}, line 1: the header lacks {', '.join(missing)}")
            if block and not block.isspace():
                table = self._parse(block, line, fields, list(columns.values()))
                yield table.select(list(columns.values())).rename_columns(list(columns))

    def _parse(self, block: bytes, line: int, fields: list[str], wanted: list[str]) -> pa.Table:
        wanted = [field for field in fields if field in wanted or field == _END]
        patterns = {field: _PATTERNS[field] for field in wanted if field in _PATTERNS}
        try:
            table = csv.read_csv(
                pa.BufferReader(block),
                csv.ReadOptions(column_names=fields, block_size=len(block) + 1, use_threads=False),
                csv.ParseOptions(delimiter="|", quote_char=False),
                csv.ConvertOptions(include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())),
            )
            if all(_all_match(table[field], pattern) for field, pattern in patterns.items()):
                return table
        except pa.ArrowInvalid:
            pass
        tidied = _SPACES_ONLY.sub(b"", _RETURN_IN_FIELD.sub(b" ", block))
        if tidied != block:
            return self._parse(tidied, line, fields, wanted)
        for number, row in enumerate(block.splitlines(), line):
            if fault := _fault(row, fields, patterns):
                raise InputError(f"{self.name}, line {number}: {fault}")
        raise InputError(f"{self.name}: a row at or after line {line} is malformed")

    def _blocks(self) -> Iterator[tuple[int, bytes]]:
        """Whole lines in UTF-8, with the number of the first."""
        line, pending = 1, bytearray()
        chunks = (chunk for part in self.parts for chunk in part.chunks())
        if self.encoding:
            chunks = (text.encode() for text in codecs.iterdecode(chunks, self.encoding))
        try:
            for chunk in chunks:
                pending += chunk
                if len(pending) >= BLOCK_BYTES and (end := pending.rfind(b"\n") + 1):
                    block, pending = bytes(memoryview(pending)[:end]), pending[end:]
                    yield line, block.removeprefix(codecs.BOM_UTF8)
                    line += block.count(b"\n")
        except READ_ERRORS as error:
            line += pending.count(b"\n")
            raise InputError(f"{self.name}, line {line} or later: cut or unreadable ({error})") from None
        except (UnicodeError, LookupError):
            raise InputError(f"{self.name} cannot be read with --encoding {self.encoding}") from None
        yield line, bytes(pending).removeprefix(codecs.BOM_UTF8)


def _all_match(column: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(pc.unique(column), pattern), min_count=0).as_py())


def _fault(row: bytes, fields: list[str], patterns: Mapping[str, str]) -> str | None:
    try:
        values = row.decode().split("|")
    except UnicodeError:
        values = []
    if not values or b"\0" in row:
        return "not UTF-8 text; name the encoding with --encoding"
    if not row:
        return None
    if len(values) != len(fields):
        return f"the row is cut or malformed: it has {len(values) - 1} '|' where {len(fields) - 1} belong"
    for field, value in zip(fields, values, strict=True):
        if field in patterns and not re.match(patterns[field], value):
            return "text follows the last '|'" if field == _END else f"the {field} field is malformed"
    return None
