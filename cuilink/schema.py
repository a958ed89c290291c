"""Options and results, shared by Python, the command line and HTTP."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_TOP_K = 100
MAX_PHRASE_LENGTH = 3_000  # The declared length of a UMLS name.
MAX_TEXT_LENGTH = 200_000  # A context, or a text to annotate.

Method = Literal["full", "dense", "exact"]
LlmMode = Literal["off", "rewrite", "auto"]
Status = Literal["matched", "ambiguous", "negated", "no_match", "invalid"]
Device = Literal["auto", "cpu", "cuda"]


class Phrase(BaseModel):
    """A phrase with the text around it, which explains abbreviations and settles shared names."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    text: str
    context: str | None = None


class SearchOptions(BaseModel):
    """What `normalize` and `annotate` share. Filters are OR within a list and AND across lists."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    min_confidence: float | None = Field(
        default=None, ge=0, le=1, description="Answer only at this confidence or above; 0 always answers."
    )
    semantic_types: tuple[str, ...] = Field(
        default=(), description="Keep these types, by TUI (T184) or name."
    )
    semantic_groups: tuple[str, ...] = Field(default=(), description="Keep these semantic groups (DISO).")
    sources: tuple[str, ...] = Field(default=(), description="Search only the names of these sources (MSH).")
    codes: tuple[str, ...] = Field(
        default=(), description="Show the codes of these sources; filters nothing."
    )


class Options(SearchOptions):
    top_k: int = Field(default=1, ge=1, le=MAX_TOP_K, description="How many distinct concepts to list.")
    method: Method = "full"
    llm: LlmMode = "off"

    @model_validator(mode="after")
    def _confidence_needs_full(self) -> Self:
        if self.method != "full" and self.min_confidence:
            raise ValueError(f"min_confidence needs method 'full': '{self.method}' gives no confidence")
        if self.method != "full" and self.llm == "auto":
            raise ValueError(f"llm 'auto' needs method 'full': '{self.method}' gives no confidence")
        return self


class SemanticType(BaseModel):
    tui: str
    name: str


class Code(BaseModel):
    source: str
    code: str


class Candidate(BaseModel):
    id: str = Field(description="The vocabulary's own id.")
    cui: str | None
    name: str = Field(description="The concept's preferred name.")
    term: str = Field(description="The name that matched.")
    term_type: str
    similarity: float = Field(description="Cosine between the text that was searched and `term`.")
    confidence: float | None = Field(description="Chance that the concept is right; method 'full' only.")
    semantic_types: list[SemanticType]
    codes: list[Code]
    reason: str = Field(description="Why it matched.")


class Mention(BaseModel):
    """A concept in running text. Offsets count code points of the original text."""

    start: int
    end: int
    text: str
    negated: bool
    match: Candidate


class LlmOutcome(BaseModel):
    preferred_term: str | None
    error: str | None = None


class Result(BaseModel):
    phrase: str
    status: Status
    match: Candidate | None = None
    candidates: list[Candidate] = Field(default_factory=list)
    llm: LlmOutcome | None = None
    parts: list[Mention] | None = Field(
        default=None, description="Set when the phrase holds several concepts."
    )
    error: str | None = Field(default=None, description="Why the phrase is invalid.")


class Annotation(BaseModel):
    mentions: list[Mention]


class IndexSummary(BaseModel):
    id: str
    release: str | None
    model: str


class NormalizeReply(BaseModel):
    index: IndexSummary
    results: list[Result]


class AnnotateReply(BaseModel):
    index: IndexSummary
    results: list[Annotation]


class Term(BaseModel):
    name: str
    term_type: str
    source: str
    code: str


class Definition(BaseModel):
    source: str
    text: str


class Retirement(BaseModel):
    """How the id that was asked for led to this concept."""

    id: str
    relation: str = Field(description="MRCUI's REL: SY merged, RB broader, RN narrower, RO related.")
    last_release: str
    successors: list[str] = Field(description="Every successor in this index; the first is shown.")


class Concept(BaseModel):
    id: str
    cui: str | None
    name: str
    semantic_types: list[SemanticType]
    names: list[Term]
    definitions: list[Definition]
    codes: list[Code]
    retired: Retirement | None = None
