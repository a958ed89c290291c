"""A transformer's forward pass without padding, so that a text's vector does not depend on its batch."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from cuilink.models import Pooling

# oneDNN keeps code and scratch space for each shape of batch that it meets: over a gigabyte by default.
for _cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_cache, "256")

# Takes token ids in blocks of equal length, and gives one pooled row a text.
Forward = Callable[[Sequence[Tensor]], Tensor]


def make_forward(model: Any, pooling: Pooling) -> Forward:
    config = model.config
    if (
        config.model_type in ("bert", "roberta", "xlm-roberta")
        and config.hidden_act == "gelu"
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
    ):
        return _PackedBert(model, pooling)
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear and _can_prepack(child.weight) and config.model_type == "mpnet":
                setattr(parent, name, _Linear(child))
    return lambda blocks: torch.cat([pool(model(input_ids=ids)[0], pooling) for ids in blocks])


def pool(states: Tensor, pooling: Pooling) -> Tensor:
    return states[:, 0].float() if pooling == "cls" else states.float().mean(1)


def _can_prepack(weight: Tensor) -> bool:
    return weight.device.type == "cpu" and weight.dtype == torch.bfloat16


class _Linear(nn.Module):
    """Linear layers side by side. In bf16 the weights are laid out once for oneDNN, not at each call."""

    def __init__(self, *layers: nn.Linear, gelu: bool = False) -> None:
        super().__init__()
        self.gelu = gelu
        self.weight = torch.cat([layer.weight for layer in layers])
        self.bias = torch.cat([layer.bias for layer in layers])
        self.packed = _can_prepack(self.weight)
        if self.packed:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, 256)

    def forward(self, x: Tensor) -> Tensor:
        if self.packed:
            after = "gelu" if self.gelu else "none"
            y: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, after, [], "none")
            return y
        y = functional.linear(x, self.weight, self.bias)
        return functional.gelu(y) if self.gelu else y


class _Layer:
    def __init__(self, layer: Any) -> None:
        attention = layer.attention.self
        self.heads = attention.num_attention_heads
        self.qkv = _Linear(attention.query, attention.key, attention.value).forward
        self.mix = _Linear(layer.attention.output.dense).forward
        self.up = _Linear(layer.intermediate.dense, gelu=True).forward
        self.down = _Linear(layer.output.dense).forward
        self.norm_mixed = layer.attention.output.LayerNorm.forward
        self.norm_out = layer.output.LayerNorm.forward

    def __call__(self, x: Tensor, shapes: Sequence[torch.Size], first_only: bool) -> Tensor:
        attended = []
        dtype = torch.float32 if x.is_cpu else x.dtype  # Over a few tokens, twice as fast as bf16.
        for block in _blocks(self.qkv(x), shapes):
            q, k, v = block.to(dtype).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            heads = functional.scaled_dot_product_attention(q[:, :, :1] if first_only else q, k, v)
            attended.append(heads.transpose(1, 2).reshape(-1, x.shape[1]).to(x.dtype))
        if first_only:
            x = torch.cat([block[:, 0] for block in _blocks(x, shapes)])
        x = self.norm_mixed(self.mix(torch.cat(attended) if len(attended) > 1 else attended[0]).add_(x))
        y: Tensor = self.norm_out(self.down(self.up(x)).add_(x))
        return y


class _PackedBert:
    """All tokens of all blocks share each matrix product; only attention runs block by block."""

    def __init__(self, model: Any, pooling: Pooling) -> None:
        self.pooling = pooling
        self.embeddings = model.embeddings
        self.layers = []
        while len(model.encoder.layer):
            self.layers.append(_Layer(model.encoder.layer.pop(0)))

    def __call__(self, blocks: Sequence[Tensor]) -> Tensor:
        shapes = [ids.shape for ids in blocks]
        x = torch.cat([self.embeddings(input_ids=ids).flatten(0, 1) for ids in blocks])
        for layer in self.layers:
            x = layer(x, shapes, first_only=self.pooling == "cls" and layer is self.layers[-1])
        if self.pooling == "cls":
            return x.float()
        return torch.cat([pool(block, self.pooling) for block in _blocks(x, shapes)])


def _blocks(x: Tensor, shapes: Sequence[torch.Size]) -> list[Tensor]:
    parts = torch.split(x, [shape.numel() for shape in shapes])
    return [part.view(*shape, -1) for part, shape in zip(parts, shapes, strict=True)]
