"""The requests that the service reads, and their limits."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, field_validator, model_validator

from cuilink.schema import MAX_TEXT_LENGTH, Options, Phrase, SearchOptions

MAX_BODY_BYTES = 32 * 2**20
MAX_PHRASES = 10_000
MAX_TEXTS = 1_000
MAX_CANDIDATES = 200_000  # Phrases times top_k, which bounds the size of a reply.
_MAX_OPTIONS = 1_000

AnyPhrase = Annotated[
    Annotated[str, Tag("string")] | Annotated[Phrase, Tag("object")],
    Discriminator(
        lambda value: {str: "string", dict: "object", Phrase: "object"}.get(type(value)),
        custom_error_type="phrase_type",
        custom_error_message="A phrase is a string, or an object with `text` and optionally `context`",
    ),
]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _is_bounded(cls, body: object) -> object:
        """Listing a million faults one by one would stall the event loop."""
        if isinstance(body, dict):
            lists = [body.get(name) for name in SearchOptions.model_fields]
            if any(isinstance(each, list | dict) and len(each) > _MAX_OPTIONS for each in (body, *lists)):
                raise ValueError(f"more than {_MAX_OPTIONS:,} options, or values of one option")
        return body


class NormalizeQuery(Options):
    phrase: list[str] = Field(
        max_length=MAX_PHRASES, examples=[["short of breath"]], description="Repeatable."
    )
    context: str | None = Field(None, description="The text around the phrases.")


class NormalizeRequest(_Body, Options):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "phrases": [
                        "short of breath",
                        {"text": "RA", "context": "She has rheumatoid arthritis (RA)."},
                    ]
                },
                {"phrases": ["pounding headache"], "top_k": 3, "min_confidence": 0.5},
            ]
        }
    )

    phrases: list[AnyPhrase] = Field(max_length=MAX_PHRASES)


class AnnotateRequest(_Body, SearchOptions):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"texts": ["Cough since Monday, but no fever."]}]}
    )

    texts: list[str] = Field(max_length=MAX_TEXTS)

    @field_validator("texts")
    @classmethod
    def _none_too_long(cls, texts: list[str]) -> list[str]:
        """Checked here too, because the Normalizer sees only a slice and would number the text wrongly."""
        for number, text in enumerate(texts, 1):
            if len(text) > MAX_TEXT_LENGTH:
                raise ValueError(f"text {number} is over the limit of {MAX_TEXT_LENGTH:,} characters")
        return texts


class Synonym(BaseModel):
    model_config = ConfigDict(extra="forbid")

    phrase: str = Field(examples=["tummy bug"])
    id: str | None = Field(examples=["C0017160"], description="Null says that the phrase has no concept.")


class AddSynonyms(_Body):
    synonyms: list[Synonym] = Field(max_length=MAX_PHRASES)


class RemoveSynonyms(_Body):
    phrases: list[str] = Field(max_length=MAX_PHRASES, examples=[["tummy bug"]])
