"""What the operator decides about the service, apart from its index and its LLM."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from app.settings import env
from cuilink.errors import OptionError


def _split(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


CommaSeparated = Annotated[tuple[str, ...], BeforeValidator(_split)]


class ServiceSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8000, ge=0, le=65_535)
    workers: int = Field(1, ge=1, le=256)
    api_keys: CommaSeparated = Field((), repr=False)
    no_auth: bool = False
    allowed_hosts: CommaSeparated = ()
    reconcile_origins: CommaSeparated = ("http://127.0.0.1:3333", "http://localhost:3333")
    queue_requests: int = Field(512, ge=1)
    queue_phrases: int = Field(40_000, ge=1)
    reload_seconds: float = Field(2, ge=0, allow_inf_nan=False)
    shutdown_seconds: int = Field(60, ge=0)
    log_level: Annotated[Literal["info", "warning", "error"], BeforeValidator(str.lower)] = "info"

    @classmethod
    def from_env(cls, **flags: Any) -> Self:
        """Each field from its flag, or else from its `CUILINK_*` variable."""
        values = {name: value for name in cls.model_fields if (value := env(name.upper()))}
        try:
            return cls.model_validate(
                values | {name: flag for name, flag in flags.items() if flag is not None}
            )
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])
            source = f"CUILINK_{name.upper()}" if flags.get(name) is None else f"--{name}"
            raise OptionError(f"{source}: {fault['msg'].removeprefix('Value error, ')}") from None

    @field_validator("api_keys")
    @classmethod
    def _fit_a_header(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        return _each(keys, r"[!-~]+", "each key must be printable ASCII without spaces")

    @field_validator("allowed_hosts")
    @classmethod
    def _are_names(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        names = _each(hosts, r"[\w.-]+(:\d+)?", "each must be a host name, such as cuilink.example.org")
        return tuple(name.lower().partition(":")[0] for name in names)

    @field_validator("reconcile_origins")
    @classmethod
    def _are_origins(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        bare = tuple(origin.lower().rstrip("/") for origin in origins if origin != "none")
        return _each(bare, r"https?://[^/*\s]+", "each must be an origin, such as http://localhost:3333")


def _each(values: tuple[str, ...], pattern: str, rule: str) -> tuple[str, ...]:
    if not all(re.fullmatch(pattern, value) for value in values):
        raise ValueError(rule)
    return values
