"""The checkpoint format of both searches: tensors and JSON metadata in one safetensors file."""

import json
from typing import Any

import safetensors.torch
import torch
from torch import Tensor


def encode_checkpoint(state: dict[str, Tensor], *metadata: object) -> bytes:
    """Serialise the tensors in `state` together with the JSON-serialisable `metadata`."""
    text = torch.tensor(list(json.dumps(metadata).encode()), dtype=torch.uint8)
    tensors = {name: tensor.contiguous() for name, tensor in state.items()}
    return safetensors.torch.save(tensors | {"notes": text})


def decode_checkpoint(checkpoint: bytes) -> tuple[dict[str, Tensor], list[Any]]:
    """Return the `state` and `metadata` that `encode_checkpoint` wrote to `checkpoint`."""
    state = safetensors.torch.load(checkpoint)
    return state, json.loads(state.pop("notes").numpy().tobytes())
