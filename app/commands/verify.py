"""Check an index's files and models against their checksums."""

import argparse

from app.commands.terminal import show
from app.settings import IndexSettings, add_index_argument
from cuilink.index.manifest import check_files, read_manifest
from cuilink.models import locate_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="DIR", help="the same as --index")
    add_index_argument(parser)


def run(args: argparse.Namespace) -> int:
    folder = IndexSettings(index=args.folder or args.index or None).folder()
    manifest = read_manifest(folder)
    check_files(folder, manifest, checksums=True)
    for spec in {manifest.name_encoder, manifest.query_encoder}:
        locate_model(spec, folder)
    show(
        f"Index {manifest.id} is intact: its {len(manifest.files)} files and its model match their checksums."
    )
    return 0
