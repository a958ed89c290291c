"""`cuilink build`: a vocabulary in, an index out."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field

from cuilink.encoder import Encoder
from cuilink.index.manifest import Manifest
from cuilink.models import MAX_TOKENS, SAPBERT, Pooling, describe_model
from cuilink.schema import Device
from indexer.lexicon import write_lexicon
from indexer.metadata import distinct_strings, write_metadata
from indexer.profiles import write_profiles
from indexer.progress import say
from indexer.readers import read_vocabulary
from indexer.shards import Earlier, Embed, Shards
from indexer.shortlist import write_shortlist
from indexer.vocabulary import Selection, Vocabulary
from indexer.workspace import check_destination, seal, workspace


class BuildOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str = SAPBERT
    pooling: Pooling | None = None
    max_length: int = Field(default=MAX_TOKENS, ge=3)
    device: Device = "auto"
    selection: Selection = Selection()
    encoding: str | None = None
    previous: Path | None = None  # An index whose vectors are reused.
    overwrite: bool = False
    ray: str | None = None  # The address of a Ray cluster.
    credit: str | None = None
    starter: bool = False


def build_index(
    source: Path, out: Path, options: BuildOptions | None = None, *, embed: Embed | None = None
) -> Manifest:
    """`embed` supplies the names' vectors in place of the model, which still encodes the queries."""
    options = options or BuildOptions()
    check_destination(out, options.overwrite)
    encoder = Encoder(describe_model(options.model, options.pooling, options.max_length), options.device)
    say(f"Reading {source.name}")
    vocabulary = read_vocabulary(source, options.selection, encoding=options.encoding)
    say(f"Kept {vocabulary.kept:,} names of {len(vocabulary.concepts):,} concepts.")
    for line in (*(f"Dropped {n:,}: {why}" for why, n in vocabulary.dropped.items() if n), *vocabulary.notes):
        say(line)
    strings, atom_string = distinct_strings(vocabulary)
    earlier = Earlier.open(options.previous, encoder.spec, strings) if options.previous else None

    with workspace(out, options.overwrite) as work:
        shards = Shards(work, strings, encoder, earlier)
        shards.check_and_estimate()
        with nullcontext(embed) if embed else _embedder(encoder, options) as embedder:
            shards.write(embedder)
        say("Writing metadata")
        write_metadata(work, vocabulary, strings, atom_string)
        pa.default_memory_pool().release_unused()
        say("Indexing words")
        write_lexicon(work, vocabulary, strings, atom_string, encoder)
        write_profiles(work, vocabulary, atom_string)
        manifest = _describe(vocabulary, len(strings), encoder, options)
        del vocabulary
        manifest.shortlist = write_shortlist(work, strings, encoder)
        say("Writing checksums")
        manifest = seal(work, manifest)
    say(f"Index {manifest.id} is in {out}")
    return manifest


def _embedder(encoder: Encoder, options: BuildOptions) -> AbstractContextManager[Embed]:
    if options.ray is None:
        return nullcontext(partial(map, encoder.encode))
    from indexer.cluster import spread

    return spread(options.ray, partial(Encoder, encoder.spec, options.device), Encoder.encode)


def _describe(vocabulary: Vocabulary, strings: int, encoder: Encoder, options: BuildOptions) -> Manifest:
    sources = set(pc.unique(vocabulary.names["source"]).to_pylist())
    return Manifest(
        release=vocabulary.release,
        credit=options.credit,
        starter=options.starter,
        options=options.selection.model_dump(mode="json"),
        counts={"concepts": len(vocabulary.concepts), "names": vocabulary.kept, "strings": strings},
        dropped=vocabulary.dropped,
        sources=sorted(sources),
        code_sources=sorted(sources.union(pc.unique(vocabulary.xrefs["source"]).to_pylist())),
        semantic_types=vocabulary.type_names,
        dimensions=encoder.dimensions,
        name_encoder=encoder.spec,
        query_encoder=encoder.spec,
        shortlist=None,
    )
