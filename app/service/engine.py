"""A Normalizer for many concurrent callers. It knows nothing of HTTP."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from app.service import metrics
from app.service.scheduler import SHORT_TURN, BusyError, Scheduler
from cuilink.normalizer import Normalizer
from cuilink.schema import AnnotateReply, NormalizeReply, Options, Phrase, Result, SearchOptions

LLM_THREADS = 16
LLM_REQUESTS = 64
_LONG_TEXT = 10_000  # Characters.


class Engine:
    """`normalizer` may be replaced at any time: a call keeps the one that it began with."""

    def __init__(self, normalizer: Normalizer, *, queue_requests: int, queue_phrases: int) -> None:
        self.normalizer = normalizer
        self._scheduler = Scheduler(queue_requests, queue_phrases)
        # A text cannot be sliced, so a long one would hold the compute thread for its whole length.
        self._long_texts = Scheduler(queue_requests, queue_phrases)
        self._llm_threads = ThreadPoolExecutor(LLM_THREADS, "cuilink-wait")
        self._llm_places = min(LLM_REQUESTS, queue_requests)

    async def normalize(self, phrases: Sequence[str | Phrase], options: Options) -> NormalizeReply:
        normalizer, distinct = self.normalizer, list(dict.fromkeys(phrases))
        with metrics.PENDING.track_inprogress():
            if options.llm != "off" and normalizer.llm:
                answers = await self._with_llm(
                    normalizer, distinct, options, normalizer.llm.settings.max_phrases
                )
            else:
                costs = [1 + _length(phrase) // 200 + options.top_k // 20 for phrase in distinct]
                answers = await self._scheduler.run(normalizer.normalize, distinct, options, costs)
        by_phrase = dict(zip(distinct, answers, strict=True))
        results = [by_phrase[phrase] for phrase in phrases]
        _count(results)
        return NormalizeReply(index=normalizer.summary, results=results)

    async def annotate(self, texts: Sequence[str], options: SearchOptions) -> AnnotateReply:
        normalizer, costs = self.normalizer, [1 + len(text) // 25 for text in texts]
        scheduler = self._long_texts if any(len(text) > _LONG_TEXT for text in texts) else self._scheduler
        with metrics.PENDING.track_inprogress():
            results = await scheduler.run(normalizer.annotate, texts, options, costs)
        return AnnotateReply(index=normalizer.summary, results=results)

    def close(self) -> None:
        if self.normalizer.llm:
            self.normalizer.llm.close()
        self._llm_threads.shutdown(cancel_futures=True)
        self._scheduler.close()
        self._long_texts.close()

    async def _with_llm(
        self, normalizer: Normalizer, phrases: list[str | Phrase], options: Options, limit: int
    ) -> list[Result]:
        if not self._llm_places:
            raise BusyError
        # A request that may exceed the LLM's limit goes whole: the Normalizer then counts before it asks.
        step = len(phrases) if len(phrases) > limit else SHORT_TURN
        results: list[Result] = []
        self._llm_places -= 1
        try:
            for start in range(0, len(phrases) or 1, step):
                work = self._llm_threads.submit(normalizer.normalize, phrases[start : start + step], options)
                results += await asyncio.wrap_future(work)
        finally:
            self._llm_places += 1
        return results


def _length(phrase: str | Phrase) -> int:
    return len(phrase) if isinstance(phrase, str) else len(phrase.text) + len(phrase.context or "")


def _count(results: Sequence[Result]) -> None:
    for status, count in Counter(result.status for result in results).items():
        metrics.PHRASES.labels(status).inc(count)
    for outcome, count in Counter("error" if r.llm.error else "answered" for r in results if r.llm).items():
        metrics.LLM_PHRASES.labels(outcome).inc(count)
