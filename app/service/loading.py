"""Opening the index, and following its folder for a new one."""

import asyncio
import gc
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from app.service import metrics
from app.service.engine import Engine
from app.settings import IndexSettings
from cuilink.errors import CuilinkError
from cuilink.index.manifest import read_manifest
from cuilink.llm import Llm
from cuilink.normalizer import Normalizer

logger = logging.getLogger(__name__)

_WARM_UP = ["fever", "a pounding hedache and no appetite"]


def open_warm(index: IndexSettings, llm: Llm | None) -> Normalizer:
    """A symlink is resolved first, so that every file comes from one of its targets."""
    resolved = index.model_copy(update={"index": index.folder().resolve()})
    # OpenMP keeps a team for each living thread that used it, and idle teams slow the working one.
    with ThreadPoolExecutor(1) as thread:
        normalizer = thread.submit(resolved.open, llm).result()
        for method in (normalizer.normalize, normalizer.annotate):
            thread.submit(method, _WARM_UP).result()
    threading.Thread(target=normalizer.index.vectors.warm, daemon=True).start()
    return normalizer


async def follow(engine: Engine, index: IndexSettings, seconds: float) -> None:
    """Runs until cancelled. An index that was refused is tried again once its files change."""
    folder, refused = index.folder(), None
    while True:
        await asyncio.sleep(seconds)
        state = None
        try:
            if (await asyncio.to_thread(_index_id, folder)) == engine.normalizer.summary.id:
                refused = None
                continue
            if (state := await asyncio.to_thread(_state, folder)) in (refused, frozenset()):
                continue
            engine.normalizer = await asyncio.to_thread(open_warm, index, engine.normalizer.llm)
        except Exception as error:
            refused = state
            metrics.RELOADS.labels("refused").inc()
            known = isinstance(error, CuilinkError)
            logger.error(
                "Keeping the old index. %s", error if known else "The new one failed.", exc_info=not known
            )
        else:
            metrics.RELOADS.labels("loaded").inc()
            logger.info("A new index took over", extra={"fields": {"index": engine.normalizer.summary.id}})
            for delay in (5, 120):  # Reference cycles keep the old index mapped after its last request.
                asyncio.get_running_loop().call_later(delay, gc.collect)


def _index_id(folder: Path) -> str | None:
    try:
        return read_manifest(folder).id
    except CuilinkError:
        return None


def _state(folder: Path) -> frozenset[tuple[Path, int, int]]:
    """Empty while the folder is absent or changing, as it is for a moment in `build --overwrite`."""
    try:
        stats = {path: path.stat() for path in folder.resolve().rglob("*")}
    except OSError:
        return frozenset()
    return frozenset((path, stat.st_size, stat.st_ctime_ns) for path, stat in stats.items())
