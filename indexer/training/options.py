from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from cuilink.models import Pooling
from cuilink.schema import Device


class TrainOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    recipe: Literal["default", "paper"] = "default"
    model: str | None = None  # The mention encoder to start from; by default the index's own.
    pooling: Pooling | None = None
    epochs: int | None = Field(default=None, ge=1)  # At most; validation may stop sooner.
    learning_rate: float | None = Field(default=None, gt=0)
    batch_size: int = Field(default=64, ge=1)
    seed: int = Field(default=0, ge=0)
    retrofit: bool = False
    device: Device = "auto"
    encoding: str | None = None
    overwrite: bool = False
