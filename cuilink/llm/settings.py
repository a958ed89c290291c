"""The operator's LLM configuration."""

import os
import re
from pathlib import Path
from typing import Any, Self

import httpx
from pydantic import BaseModel, ConfigDict, Field, SecretStr, TypeAdapter, ValidationError, field_validator

from cuilink.errors import OptionError
from cuilink.llm.prompts import PLACEHOLDER, REWRITE_PROMPT


class LlmSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    base_url: str = Field(repr=False, description="May hold a password or a key: never show it.")
    model: str = Field(min_length=1)
    api_key: SecretStr | None = None
    prompt: str = Field(REWRITE_PROMPT, repr=False)
    timeout: float = Field(30, gt=0, le=3600, description="Seconds for one call, with its retries.")
    concurrency: int = Field(4, ge=1, le=100, description="Calls in flight, over all callers.")
    retries: int = Field(2, ge=0, le=10)
    cache_size: int = Field(10_000, ge=0)
    max_phrases: int = Field(1_000, ge=1, description="Distinct phrases that one request may send.")
    max_tokens: int = Field(1_024, ge=1, description="Cap on an answer, hidden reasoning included.")
    cooldown: float = Field(15, ge=0, le=3600, description="Seconds without calls to a failing endpoint.")
    extra_body: dict[str, Any] = Field(default_factory=dict, repr=False)

    @classmethod
    def from_env(cls) -> Self | None:
        """Read `CUILINK_LLM_*`; None when no endpoint, model or key is set."""
        found = {name: os.environ.get(_variable(name), "").strip() for name in cls.model_fields}
        values = {name: value for name, value in found.items() if value}
        if not values.keys() & {"base_url", "model", "api_key"}:
            return None
        if missing := [_variable(name) for name in ("base_url", "model") if name not in values]:
            raise OptionError(f"The LLM is only partly configured: set {' and '.join(missing)}")
        if "prompt" in values:
            values["prompt"] = _read_prompt(Path(values["prompt"]))
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = [f"{_variable(str(fault['loc'][0]))}: {fault['msg']}" for fault in error.errors()]
            raise OptionError("; ".join(faults).replace("Value error, ", "")) from None

    @field_validator("base_url")
    @classmethod
    def _is_web_address(cls, value: str) -> str:
        try:
            url = httpx.URL(value)
            usable = url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 2**16
        except (httpx.InvalidURL, ValueError):
            usable = False
        if not usable:
            raise ValueError("must be an http or https URL, such as http://localhost:11434/v1")
        return value

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, value: SecretStr | None) -> SecretStr | None:
        if value and not re.fullmatch(r"[!-~]+", value.get_secret_value()):
            raise ValueError("must be printable ASCII without spaces")
        return value

    @field_validator("prompt")
    @classmethod
    def _has_placeholder(cls, value: str) -> str:
        if PLACEHOLDER not in value:
            raise ValueError(f"the prompt must contain {PLACEHOLDER}")
        return value

    @field_validator("extra_body", mode="before")
    @classmethod
    def _parse_json(cls, value: object) -> object:
        return TypeAdapter(dict[str, Any]).validate_json(value) if isinstance(value, str) else value


def _variable(field: str) -> str:
    return "CUILINK_LLM_PROMPT_FILE" if field == "prompt" else f"CUILINK_LLM_{field.upper()}"


def _read_prompt(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise OptionError(f"{_variable('prompt')}: cannot read {path} as UTF-8 text") from error
