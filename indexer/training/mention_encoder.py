"""Train an encoder on the softmax of its cosines to frozen concept vectors."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cuilink.arrays import Floats
from cuilink.encoder import fastest_dtype, load_pretrained
from cuilink.models import PROJECTION, EncoderSpec, locate_model
from indexer.progress import bar, say

_SCALE = 20.0
_PATIENCE = 3  # Epochs without a better validation score, counted in the second half of the schedule.
_WARM_UP = 0.1

Labelled = tuple[str, int]  # A text, and a row of the targets.


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    batch_size: int
    smoothing: float  # The share of each label that is spread over all concepts.


class MentionEncoder(torch.nn.Module):
    def __init__(self, spec: EncoderSpec, targets: Floats, device: torch.device) -> None:
        super().__init__()
        self.spec, self.device = spec, device
        self.tokenizer, self.model = load_pretrained(locate_model(spec), torch.float32)
        self.model.get_input_embeddings().requires_grad_(False)  # Unseen words then keep their places.
        width = self.model.config.hidden_size
        self.projection = (
            None if width == targets.shape[1] else torch.nn.Linear(width, targets.shape[1], bias=False)
        )
        self.to(device)
        self.targets = torch.from_numpy(targets).to(device)
        self._bf16 = (
            torch.cuda.is_bf16_supported()
            if device.type == "cuda"
            else fastest_dtype(device) == torch.bfloat16
        )

    def forward(self, texts: Sequence[str]) -> Tensor:
        """Scaled cosines to every target."""
        batch = self.tokenizer(
            list(texts),
            padding=True,
            padding_side="right",
            truncation=True,
            max_length=self.spec.max_length,
            return_tensors="pt",
        ).to(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._bf16):
            states = self.model(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"])[
                0
            ].float()
        pooled = (
            states[:, 0]
            if self.spec.pooling == "cls"
            else (states * batch["attention_mask"][..., None]).sum(1)
        )
        return (
            _SCALE
            * functional.normalize(self.projection(pooled) if self.projection else pooled)
            @ self.targets.T
        )

    def fit(
        self,
        lessons: Callable[[], list[Labelled]],
        validation: list[Labelled],
        schedule: Schedule,
        rng: Random,
    ) -> None:
        """Keeps the epoch that validates best. `lessons` gives each epoch's texts."""
        steps = math.ceil(len(lessons()) / schedule.batch_size)
        total = steps * schedule.epochs
        parameters = [p for p in self.parameters() if p.requires_grad]
        optimiser = torch.optim.AdamW(parameters, schedule.learning_rate, fused=True)
        rate = torch.optim.lr_scheduler.LambdaLR(
            optimiser,
            lambda step: max(
                0, min((step + 1) / (_WARM_UP * total), (total - step) / ((1 - _WARM_UP) * total))
            ),
        )
        best, best_epoch, kept = -math.inf, 0, None
        with bar("Training", total, "batches") as progress:
            for epoch in range(1, schedule.epochs + 1):
                self.train()
                for batch in self._batches(lessons(), schedule.batch_size, rng):
                    self._loss(batch, schedule.smoothing).backward()
                    torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
                    optimiser.step()
                    optimiser.zero_grad()
                    rate.step()
                    progress.update()
                if not validation:
                    continue
                accuracy, chance = self._validate(validation)
                say(f"Epoch {epoch}: the encoder alone gets {accuracy:.1%} of the validation phrases")
                if chance > best:
                    best, best_epoch, kept = chance, epoch, [p.detach().clone() for p in parameters]
                elif epoch - max(best_epoch, schedule.epochs // 2) >= _PATIENCE:
                    break
        with torch.no_grad():
            for parameter, value in zip(parameters, kept or (), strict=False):
                parameter.copy_(value)

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        if self.projection:
            np.save(folder / PROJECTION, self.projection.weight.detach().T.cpu().numpy())
        for path in (
            folder.iterdir()
        ):  # The weights are written for their owner alone; a service may be another user.
            path.chmod((folder / "config.json").stat().st_mode)

    def _loss(self, batch: list[Labelled], smoothing: float) -> Tensor:
        labels = torch.tensor([label for _, label in batch], device=self.device)
        return functional.cross_entropy(self([text for text, _ in batch]), labels, label_smoothing=smoothing)

    @torch.inference_mode()
    def _validate(self, validation: list[Labelled]) -> tuple[float, float]:
        """Accuracy, and the mean chance given to the right concept, which is less noisy."""
        self.eval()
        ordered = sorted(validation, key=lambda lesson: len(lesson[0]))
        chances = torch.cat(
            [self([text for text, _ in ordered[at : at + 64]]) for at in range(0, len(ordered), 64)]
        )
        chances, labels = (2 * chances).softmax(1).cpu(), torch.tensor([label for _, label in ordered])
        return float((chances.argmax(1) == labels).float().mean()), float(
            chances.gather(1, labels[:, None]).mean()
        )

    def _batches(self, lessons: list[Labelled], size: int, rng: Random) -> Iterator[list[Labelled]]:
        """Of similar length, so that little time goes to padding."""
        lengths = self.tokenizer(
            [text for text, _ in lessons], truncation=True, max_length=self.spec.max_length
        )
        keys = [len(ids) + 1.5 * rng.random() for ids in lengths["input_ids"]]
        ordered = [lesson for _, lesson in sorted(zip(keys, lessons, strict=True))]
        batches = [ordered[at : at + size] for at in range(0, len(ordered), size)]
        rng.shuffle(batches)
        return iter(batches)
