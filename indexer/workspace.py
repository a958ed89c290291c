"""An index is made in a folder beside its destination, and takes its place only when whole."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from cuilink.errors import IndexFolderError
from cuilink.index.manifest import MANIFEST, FileRecord, Manifest, read_manifest
from cuilink.models import checksum_file

PLAN = "plan.txt"  # In a work folder: what its vector shards belong to.


def check_destination(out: Path, overwrite: bool) -> None:
    if os.path.ismount(out):
        raise IndexFolderError(f"{out} is a mount point, which cannot be replaced. Use {out / 'current'}.")
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    try:
        own = {MANIFEST, "vectors", "derived", *(Path(name).parts[0] for name in read_manifest(out).files)}
    except IndexFolderError:
        raise IndexFolderError(f"{out} exists and is not a readable index. Choose another folder.") from None
    if not overwrite:
        raise IndexFolderError(f"{out} already holds an index. Pass --overwrite to replace it.")
    if others := sorted({path.name for path in out.iterdir()} - own - {".DS_Store"}):
        raise IndexFolderError(
            f"{out} also holds {others[0]}, which is not part of the index. Move it first."
        )


@contextmanager
def workspace(out: Path, overwrite: bool) -> Iterator[Path]:
    """A work folder that becomes `out` when the block ends. After a failure it stays, for a resume."""
    out = out.resolve()
    work, old = out.with_name(f"{out.name}.building"), out.with_name(f"{out.name}.replaced")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(out.with_name(f".{out.name}.lock"), timeout=0):
            if (old / MANIFEST).exists() and not out.exists():  # A build died between the two renames below.
                old.rename(out)
            check_destination(out, overwrite)
            work.mkdir(exist_ok=True)
            _empty(work, keep=("vectors", PLAN))
            yield work
            check_destination(out, overwrite)
            shutil.rmtree(old, ignore_errors=True)
            if out.exists():
                out.rename(old)
            work.rename(out)
            (out / PLAN).unlink(missing_ok=True)
            shutil.rmtree(old, ignore_errors=True)
    except Timeout:
        raise IndexFolderError(f"Another process is writing {out}.") from None
    except OSError as error:
        raise IndexFolderError(
            f"{work} cannot be written: {error}. {out} is unchanged; the same command resumes the work."
        ) from error


def copy_index(source: Path, manifest: Manifest, work: Path, *, without: tuple[str, ...] = ()) -> None:
    """Hard links where the file system allows, so that a derived index costs no second copy."""
    _empty(work)
    for name in manifest.files:
        if not name.startswith(without):
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                (work / name).hardlink_to(source / name)
            except OSError:
                shutil.copyfile(source / name, work / name)


def seal(work: Path, manifest: Manifest) -> Manifest:
    """Flush every file, record its checksum, and write the manifest. The id follows from the content."""
    files = {}
    for path in sorted(work.rglob("*")):
        if path.is_file() and (name := path.relative_to(work).as_posix()) not in (PLAN, MANIFEST):
            flush(path)
            files[name] = FileRecord(bytes=path.stat().st_size, sha256=checksum_file(path))
    content = manifest.model_copy(update={"files": files, "id": "", "created": ""})
    stamp = {
        "id": hashlib.sha256(content.model_dump_json().encode()).hexdigest()[:16],
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    sealed = content.model_copy(update=stamp)
    (work / MANIFEST).write_text(sealed.model_dump_json(indent=1) + "\n", "utf-8")
    flush(work / MANIFEST)
    return sealed


def flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def _empty(folder: Path, keep: tuple[str, ...] = ()) -> None:
    for path in folder.iterdir():
        if path.name not in keep:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
