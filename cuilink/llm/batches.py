"""Batches of questions: each distinct one is asked once, and good answers are cached."""

import asyncio
import hashlib
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Self, TypeVar, cast

import httpx

from cuilink.errors import OptionError
from cuilink.llm.endpoint import Endpoint
from cuilink.llm.failure import CallError
from cuilink.llm.loop import Loop
from cuilink.llm.prompts import choose_prompt, read_choice, read_term, rewrite_prompt
from cuilink.llm.settings import LlmSettings
from cuilink.schema import LlmOutcome

T = TypeVar("T")


class Choice(NamedTuple):
    """A 0-based position among the candidates. No position and no error means that none of them fits."""

    position: int | None
    error: str | None = None


class Llm:
    """Synchronous and thread-safe. A failed call sets `error` on its result and raises nothing."""

    def __init__(self, settings: LlmSettings, transport: httpx.AsyncBaseTransport | None = None) -> None:
        self.settings = settings
        self._endpoint = Endpoint(settings, transport)
        self._cache: OrderedDict[bytes, object] = OrderedDict()  # Touched only on the loop's thread.
        self._loop = Loop()

    def rewrite(self, phrases: Sequence[str]) -> list[LlmOutcome]:
        """The standard medical term for each phrase."""
        prompts = [rewrite_prompt(self.settings.prompt, phrase) for phrase in phrases]
        answers = self._ask(dict.fromkeys(prompts, read_term))
        return [LlmOutcome(preferred_term=answers[prompt][0], error=answers[prompt][1]) for prompt in prompts]

    def choose(self, questions: Sequence[tuple[str, Sequence[str]]]) -> list[Choice]:
        """For each phrase and its candidates' names, the one that the phrase means."""
        asked = [(choose_prompt(phrase, names), names) for phrase, names in questions]
        answers = self._ask({prompt: partial(read_choice, names) for prompt, names in asked if names})
        return [Choice(*answers[prompt]) if names else Choice(None) for prompt, names in asked]

    def close(self) -> None:
        """Calls in flight, and any made later, end with an error."""
        self._loop.close(self._endpoint.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _ask(self, readers: Mapping[str, Callable[[str], T]]) -> dict[str, tuple[T | None, str | None]]:
        """Map each prompt to what its reader made of the answer, and to the error if there was one."""
        if len(readers) > self.settings.max_phrases:
            raise OptionError(
                f"{len(readers):,} distinct phrases would go to the LLM, and the limit for one request is "
                f"{self.settings.max_phrases:,}: send fewer, or raise CUILINK_LLM_MAX_PHRASES"
            )
        answers: dict[str, tuple[T | None, str | None]] = dict.fromkeys(readers, (None, "the LLM is closed"))
        waiting = iter(readers.items())

        async def work() -> None:
            for prompt, read in waiting:
                try:
                    answers[prompt] = await self._answer(prompt, read), None
                except CallError as error:
                    answers[prompt] = None, str(error)

        async def work_together() -> None:
            # A few workers, not a task per prompt, so that other callers never queue behind a whole batch.
            await asyncio.gather(*(work() for _ in range(self.settings.concurrency)))

        self._loop.run(work_together())
        return answers

    async def _answer(self, prompt: str, read: Callable[[str], T]) -> T:
        key = hashlib.sha256(prompt.encode()).digest()
        answer = cast(T, self._cache[key]) if key in self._cache else read(await self._endpoint.ask(prompt))
        self._cache[key] = answer
        self._cache.move_to_end(key)
        if len(self._cache) > self.settings.cache_size:
            self._cache.popitem(last=False)
        return answer
