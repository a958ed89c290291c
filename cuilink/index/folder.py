"""All parts of one index, opened together."""

from pathlib import Path

from cuilink.encoder import Encoder
from cuilink.errors import IndexFolderError
from cuilink.index.catalog import Catalog
from cuilink.index.examples import Examples
from cuilink.index.gauge import Gauge
from cuilink.index.lexicon import Lexicon
from cuilink.index.manifest import check_files, read_manifest
from cuilink.index.profiles import Profiles
from cuilink.index.search import Search
from cuilink.index.store import Store
from cuilink.index.vectors import Vectors
from cuilink.schema import Device


class Index:
    """Every file is mapped or read here, so the folder may be replaced while this stays in use."""

    def __init__(self, folder: Path, device: Device = "auto", *, exact_search: bool = False) -> None:
        self.folder = folder
        self.manifest = manifest = read_manifest(folder)
        check_files(folder, manifest)
        self.name_encoder = Encoder(manifest.name_encoder, device, index=folder)
        self.query_encoder = self.name_encoder
        if manifest.query_encoder != manifest.name_encoder:
            self.query_encoder = Encoder(manifest.query_encoder, device, index=folder)
        try:
            store = Store(folder)
            self.catalog = Catalog(store, manifest)
            self.lexicon = Lexicon(store)
            self.profiles = Profiles(store)
            self.examples = Examples.load(folder) if manifest.training else None
            self.vectors = Vectors(folder)
            gpu = self.name_encoder.device.type == "cuda"
            self.search = Search(folder, self.vectors, None if exact_search else manifest.shortlist, gpu=gpu)
            self.anchors = store.array("health_anchors"), store.array("everyday_anchors")
            self.gauge = Gauge(*self.anchors)
        except (OSError, ValueError, RuntimeError) as error:
            raise IndexFolderError(
                f"{folder} cannot be opened ({error}). Run `cuilink verify`, then copy or rebuild the index."
            ) from error
        if read_manifest(folder).id != manifest.id:
            raise IndexFolderError(f"{folder} was replaced while it was being opened. Open it again.")
