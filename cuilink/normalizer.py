"""The one facade that Python, the command line and HTTP all call."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from cuilink.annotate.finder import Finder, Found
from cuilink.annotate.parts import Parts
from cuilink.describe import describe
from cuilink.errors import InputError, OptionError
from cuilink.index.folder import Index
from cuilink.llm import Llm, LlmSettings
from cuilink.ranking.assist import consult
from cuilink.ranking.hits import Ranking
from cuilink.ranking.linker import Linker, chunks
from cuilink.schema import (
    MAX_PHRASE_LENGTH,
    MAX_TEXT_LENGTH,
    Annotation,
    Concept,
    Device,
    IndexSummary,
    LlmOutcome,
    Mention,
    Options,
    Phrase,
    Result,
    SearchOptions,
    Status,
)
from cuilink.synonyms import LocalSynonyms
from cuilink.text import printable

MIN_CONFIDENCE = 0.2


class Normalizer:
    """Thread-safe."""

    def __init__(self, index: Index, *, llm: Llm | None = None, synonyms: Path | None = None) -> None:
        self.index, self.llm = index, llm
        self.synonyms = LocalSynonyms(synonyms, index) if synonyms else None
        self._linker = Linker(index, self.synonyms)
        self._finder = Finder(self._linker)
        manifest = index.manifest
        self.summary = IndexSummary(
            id=manifest.id, release=manifest.release, model=manifest.name_encoder.name
        )

    @classmethod
    def from_index(
        cls,
        folder: str | Path,
        *,
        device: Device = "auto",
        exact_search: bool = False,
        llm: Llm | LlmSettings | None = None,
        synonyms: str | Path | None = None,
    ) -> Self:
        return cls(
            Index(Path(folder).expanduser(), device, exact_search=exact_search),
            llm=Llm(llm) if isinstance(llm, LlmSettings) else llm,
            synonyms=Path(synonyms).expanduser() if synonyms else None,
        )

    def check(self, options: SearchOptions) -> None:
        """Raise OptionError if these options cannot be served."""
        self.index.catalog.scope(options)
        self.index.catalog.code_sources(options)
        if isinstance(options, Options) and options.llm != "off" and self.llm is None:
            raise OptionError(
                f"llm '{options.llm}' was asked for, but no LLM is configured. "
                "Set CUILINK_LLM_BASE_URL and CUILINK_LLM_MODEL."
            )

    def concept(self, concept_id: str) -> Concept:
        """By id or CUI. A retired id gives its successor, with `retired` set."""
        return self.index.catalog.concept(concept_id)

    def normalize(self, phrases: Sequence[str | Phrase], options: Options | None = None) -> list[Result]:
        """One result for each phrase, in order. Equal phrases share one result."""
        if isinstance(phrases, str):
            raise TypeError("normalize() takes a list of phrases, not one string.")
        options = options or Options()
        self.check(options)
        keys = [(p.text, p.context or None) if isinstance(p, Phrase) else (p, None) for p in phrases]
        results: dict[tuple[str, str | None], Result] = {}
        valid = []
        for text, context in dict.fromkeys(keys):
            if error := _fault(text, context):
                results[text, context] = Result(phrase=printable(text), status="invalid", error=error)
            else:
                valid.append((text, context))
        texts = [printable(text) for text, _ in valid]
        contexts = [context and printable(context) for _, context in valid]
        if valid:
            results.update(zip(valid, self._normalize(texts, contexts, options), strict=True))
        return [results[key] for key in keys]

    def annotate(self, texts: Sequence[str], options: SearchOptions | None = None) -> list[Annotation]:
        """The concepts in each running text."""
        if isinstance(texts, str):
            raise TypeError("annotate() takes a list of texts, not one string.")
        options = options or SearchOptions()
        self.check(options)
        for number, text in enumerate(texts, 1):
            if len(text) > MAX_TEXT_LENGTH:
                raise InputError(
                    f"Text {number} has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}."
                )
        annotations = []
        for chunk in chunks(len(texts), 16):
            some = [printable(text) for text in texts[chunk]]
            found = self._finder.mentions(some, options)
            annotations += [
                Annotation(mentions=self._mentions(*each, options)) for each in zip(some, found, strict=True)
            ]
        return annotations

    def _normalize(self, texts: list[str], contexts: list[str | None], options: Options) -> list[Result]:
        scope = self.index.catalog.scope(options)
        searched = texts
        outcomes: Sequence[LlmOutcome | None] = [None] * len(texts)
        if self.llm and options.llm == "rewrite":
            searched, outcomes = self._rewritten(self.llm, texts, options)
        if full := options.method == "full":
            finder = Parts(self._finder, texts, contexts)
            spans, around = ([each[column] for each in finder.foreseen] for column in (0, 1))
            rankings = self._linker.full([*searched, *spans], [*contexts, *around], scope, options.top_k)
            rankings, foreseen = rankings[: len(texts)], rankings[len(texts) :]
            if searched != texts:
                self._keep_denials(texts, contexts, rankings)
        else:
            method = self._linker.dense if options.method == "dense" else self._linker.exact
            rankings = method(searched, scope, options.top_k)
        if self.llm and options.llm == "auto":
            outcomes = consult(self.llm, self._linker, texts, rankings, scope, options.top_k)
        parts = finder.find(rankings, foreseen, options) if full else [[] for _ in texts]

        shown = [ranking.hits[: max(options.top_k, ranking.rivals)] for ranking in rankings]
        hits = [hit for some in shown for hit in some]
        candidates = iter(describe(self.index.catalog, hits, self.index.catalog.code_sources(options), full))
        results = []
        for i, text in enumerate(texts):
            own = [next(candidates) for _ in shown[i]]
            status = _status(rankings[i], options)
            results.append(
                Result(
                    phrase=text,
                    status=status,
                    match=None if status == "no_match" else own[0],
                    candidates=own if status == "ambiguous" else own[: options.top_k],
                    llm=outcomes[i],
                    parts=self._mentions(text, parts[i], options) if parts[i] else None,
                )
            )
        return results

    def _rewritten(self, llm: Llm, texts: list[str], options: Options) -> tuple[list[str], list[LlmOutcome]]:
        """The LLM's terms, which are searched instead but cannot overrule a local synonym."""
        outcomes = llm.rewrite(texts)
        own = self.synonyms if self.synonyms and options.method != "dense" else ()
        pairs = zip(texts, outcomes, strict=True)
        return [text if text in own else outcome.preferred_term or text for text, outcome in pairs], outcomes

    def _keep_denials(self, texts: list[str], contexts: list[str | None], rankings: list[Ranking]) -> None:
        """A rewrite cannot undo a denial."""
        for text, query, ranking in zip(
            texts, self._linker.reader.read(texts, contexts), rankings, strict=True
        ):
            ranking.negated |= query.negated and text not in (self.synonyms or ())

    def _mentions(self, text: str, found: list[Found], options: SearchOptions) -> list[Mention]:
        catalog = self.index.catalog
        matches = describe(catalog, [each.hit for each in found], catalog.code_sources(options), True)
        return [
            Mention(start=f.start, end=f.end, text=text[f.start : f.end], negated=f.negated, match=match)
            for f, match in zip(found, matches, strict=True)
        ]


def _fault(text: str, context: str | None) -> str | None:
    if not isinstance(text, str):
        raise TypeError(f"A phrase is a str or a Phrase, not {type(text).__name__}.")
    if len(text) > MAX_PHRASE_LENGTH:
        return f"The phrase has {len(text):,} characters; the limit is {MAX_PHRASE_LENGTH:,}."
    if context and len(context) > MAX_TEXT_LENGTH:
        return f"The context has {len(context):,} characters; the limit is {MAX_TEXT_LENGTH:,}."
    return None if any(c.isprintable() and not c.isspace() for c in text) else "The phrase is blank."


def _status(ranking: Ranking, options: Options) -> Status:
    if not ranking.hits or ranking.refused:
        return "no_match"
    if options.method != "full":
        return "matched"
    if options.min_confidence is None:  # Rivals share their confidence: it is their name that must fit.
        answers = sum(hit.chance for hit in ranking.hits[: ranking.rivals]) >= MIN_CONFIDENCE
    else:
        answers = round(ranking.chance, 4) >= options.min_confidence
    if not answers:
        return "no_match"
    return "negated" if ranking.negated else "ambiguous" if ranking.rivals > 1 else "matched"
