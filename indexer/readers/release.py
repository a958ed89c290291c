"""Find the files of one UMLS or MedGen release in whatever the user points at."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from string import ascii_lowercase

from cuilink.errors import InputError
from indexer.readers.archives import ARCHIVE_SUFFIXES, READ_ERRORS, Member, members, walk
from indexer.readers.rrf import KINDS, RrfFile

_FAMILIES = ("MR", "MG")  # How the file names of UMLS and of MedGen begin.
_FILE = re.compile(rf"({'|'.join(KINDS)})\.RRF(?:\.(?!gz)([a-z]{{2}}))?(?:\.gz)?", re.IGNORECASE)
_VERSION = re.compile(r"(?<![0-9])20[0-9]{2}A[A-D](?![0-9A-Z])", re.IGNORECASE)


@dataclass
class Release:
    folder: Path
    family: str
    files: dict[str, RrfFile]  # By kind without its family: CONSO, STY, DEF.
    version: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def names(self) -> RrfFile:
        return self.files["CONSO"]


def is_release(source: Path) -> bool:
    return source.is_dir() or source.suffix.lower() in ARCHIVE_SUFFIXES or ".rrf" in source.name.lower()


@contextmanager
def open_release(source: Path, encoding: str | None) -> Iterator[Release]:
    with ExitStack() as stack:
        folders: defaultdict[Path, list[Member]] = defaultdict(list)
        for path in _paths(source):
            for member in members(path, stack):
                folders[_folder(member)].append(member)
        releases = []
        for (folder, found), family in product(folders.items(), _FAMILIES):
            files = _rrf_files(found, family, encoding)
            if "CONSO" in files:
                release = Release(folder, family, files)
                release.version = _version(release, [*found, *folders.get(folder.parent, ())])
                releases.append(release)
        release = _choose(source, releases)
        if len(releases) == 1 and "STY" not in release.files:  # Perhaps beside mrconso.zip.
            release.files = _rrf_files(folders.get(source, ()), release.family, encoding) | release.files
        yield release


def _paths(source: Path) -> Iterable[Path]:
    """A file brings the rest of its release: the other `.nlm` archives, or the RRF files beside it."""
    if source.is_dir():
        return walk(source)
    if source.suffix.lower() == ".zip":
        return [source]
    siblings = sorted(source.parent.iterdir())
    if source.suffix.lower() == ".nlm":
        prefix = source.name.partition("-")[0]
        return [path for path in siblings if path.suffix == source.suffix and path.name.startswith(prefix)]
    if not (named := _FILE.fullmatch(source.name)):
        raise InputError(f"{source}: an RRF file of names must be called MRCONSO.RRF or MGCONSO.RRF")
    family = named[1][:2].upper()
    return [
        path
        for path in siblings
        if path.name == "release.dat"
        or (
            (match := _FILE.fullmatch(path.name))
            and match[1].upper().startswith(family)
            and (match[1] != named[1] or path == source or (match[2] and named[2]))
        )
    ]


def _folder(member: Member) -> Path:
    """The `.nlm` archives of a release share their folders."""
    parts = member.path.parent.parts
    return Path(*(re.sub(r"(?i)(-\d+-meta)\.nlm$", "-*.nlm", part) for part in parts))


def _rrf_files(found: Iterable[Member], family: str, encoding: str | None) -> dict[str, RrfFile]:
    kinds: defaultdict[str, dict[str, Member]] = defaultdict(dict)
    for member in sorted(found, key=lambda member: member.path.name):  # A plain file before its gzip.
        if (match := _FILE.fullmatch(member.path.name)) and match[1].upper().startswith(family):
            kinds[match[1].upper()].setdefault((match[2] or "").lower(), member)
    return {
        kind.removeprefix(family): RrfFile(kind, _in_order(parts), encoding) for kind, parts in kinds.items()
    }


def _in_order(parts: dict[str, Member]) -> list[Member]:
    if "" in parts:
        return [parts[""]]
    expected = map("".join, product(ascii_lowercase, repeat=2))
    for suffix, wanted in zip(sorted(parts), expected, strict=False):
        if suffix != wanted:
            raise InputError(f"{parts[suffix].path}: the part .{wanted} before it is missing")
    return [parts[suffix] for suffix in sorted(parts)]


def _version(release: Release, nearby: list[Member]) -> str | None:
    if release.family != "MR":
        return None
    for member in nearby:
        if member.path.name == "release.dat":
            try:
                text = b"".join(member.chunks()).decode("latin-1")
            except READ_ERRORS as error:
                raise InputError(f"{member.path} is unreadable ({error})") from None
            if match := re.search(r"umls\.release\.name\s*=\s*(\S+)", text):
                return match[1]
    if sources := release.files.get("SAB"):
        added = sources.read(version="IMETA")["version"].to_pylist()
        if latest := max(filter(_VERSION.fullmatch, added), default=None):
            return str(latest)
    in_path: list[str] = _VERSION.findall(str(release.folder.absolute()))
    return in_path[-1].upper() if in_path else None


def _choose(source: Path, releases: list[Release]) -> Release:
    """Of several copies of one release, such as a zip and its contents, the fullest and least packed."""
    if not releases:
        raise InputError(
            f"{source} holds no MRCONSO.RRF or MGCONSO.RRF; for an ontology or a table, name the file itself"
        )

    def cost(release: Release) -> tuple[bool, int, bool]:
        first = release.names.parts[0]
        return "STY" not in release.files, first.depth, first.path.suffix.lower() == ".gz"

    best, *others = sorted(releases, key=cost)
    if any(
        not best.version or other.version != best.version or cost(other) == cost(best) for other in others
    ):
        listed = ", ".join(f"{each.names.name} ({each.version or 'version unknown'})" for each in releases)
        raise InputError(f"{source} holds several releases: {listed}; name the folder or archive of one")
    if others:
        best.notes.append(f"Of {len(releases)} copies of {best.version}, read {best.names.name}.")
    return best
