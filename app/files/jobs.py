"""What is asked for each text of a table, and the cells that its answer fills."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from cuilink.schema import MAX_TEXT_LENGTH, Annotation, Mention, Options, Phrase, Result, SearchOptions

Key = tuple[str, str]  # A text and its context.
Cells = list[Any]  # One for each of a job's columns, the status first.


class Service(Protocol):
    """A `Normalizer` or a `Client`."""

    def normalize(self, phrases: Sequence[str | Phrase], options: Options | None = None) -> list[Result]: ...

    def annotate(self, texts: Sequence[str], options: SearchOptions | None = None) -> list[Annotation]: ...


@dataclass(frozen=True)
class NormalizeJob:
    options: Options
    batch_size: int = 4_096

    @property
    def columns(self) -> dict[str, type]:
        columns: dict[str, type] = dict.fromkeys(("status", "id", "cui", "name", "term"), str)
        columns |= {"similarity": float, "confidence": float}
        columns |= dict.fromkeys(("semantic_types", "candidates", "parts", "error"), str)
        if self.options.codes:
            columns["codes"] = str
        if self.options.llm != "off":
            columns["llm_term"] = str
        return columns

    def __call__(self, service: Service, keys: Sequence[Key]) -> list[Cells]:
        answers: list[Cells] = []
        for start in range(0, len(keys), self.batch_size):
            batch = keys[start : start + self.batch_size]
            phrases = [Phrase(text=text, context=context) if context else text for text, context in batch]
            answers += map(self.cells, service.normalize(phrases, self.options))
        return answers

    def cells(self, result: Result) -> Cells:
        match, llm = result.match, result.llm
        listed = result.candidates if self.options.top_k > 1 or result.status == "ambiguous" else ()
        cells: Cells = [result.status]
        if match:
            cells += [match.id, match.cui, match.name, match.term, match.similarity, match.confidence]
            cells.append(_joined(each.name for each in match.semantic_types))
        else:
            cells += [None] * 7
        cells += [
            _joined(f"{each.id} {each.name}" for each in listed) if listed else None,
            _joined(map(describe_mention, result.parts)) if result.parts else None,
            f"LLM: {llm.error}" if llm and llm.error else result.error,
        ]
        if self.options.codes:
            cells.append(match and _joined(f"{each.source}:{each.code}" for each in match.codes))
        if self.options.llm != "off":
            cells.append(llm and llm.preferred_term)
        return cells


@dataclass(frozen=True)
class AnnotateJob:
    options: SearchOptions

    @property
    def columns(self) -> dict[str, type]:
        names = ("status", "ids", "names", "negated_ids", "negated_names")
        return {**dict.fromkeys(names, str), "mentions": list, "error": str}

    def __call__(self, service: Service, keys: Sequence[Key]) -> list[Cells]:
        found = iter(
            service.annotate([text for text, _ in keys if len(text) <= MAX_TEXT_LENGTH], self.options)
        )
        overlong = ["invalid", *[None] * 5, f"The text has more than {MAX_TEXT_LENGTH:,} characters."]
        return [self.cells(next(found)) if len(text) <= MAX_TEXT_LENGTH else overlong for text, _ in keys]

    def cells(self, annotation: Annotation) -> Cells:
        mentions = annotation.mentions
        stated, denied = (
            {m.match.id: m.match.name for m in mentions if m.negated == no} for no in (False, True)
        )
        shown = {"id", "cui", "name", "confidence", *(["codes"] if self.options.codes else [])}
        return [
            "matched" if stated else "negated" if denied else "no_match",
            *map(_joined, (stated, stated.values(), denied, denied.values())),
            [m.model_dump(exclude={"match"}) | m.match.model_dump(include=shown) for m in mentions],
            None,
        ]


Job = NormalizeJob | AnnotateJob


def describe_mention(mention: Mention) -> str:
    return f"{mention.match.id} {mention.match.name}{' (negated)' * mention.negated}"


def _joined(texts: Iterable[str]) -> str | None:
    return "|".join(texts) or None
