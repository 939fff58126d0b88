"""Elementwise functions of payoffs or probabilities, evaluated once for each distinct argument."""

from collections.abc import Callable, Iterable, Sequence

import torch
from jaxtyping import Float
from torch import Tensor

# With fewer elements in the result, finding the distinct values costs more than it saves.
MIN_RESULT_SIZE = 2**14


def map_distinct(
    function: Callable[..., Sequence[Tensor]],
    arguments: Sequence[Float[Tensor, "*shape 1"]],
    traits: Iterable[Tensor | float],
) -> Sequence[Float[Tensor, "*#shape players"]]:
    """Return tensors that broadcast to those of `function(*arguments)`.

    Args:
        function: An elementwise function, which broadcasts its arguments with `traits`.
        arguments: Tensors of one shape. Gradients need one evaluation per element, so get no
            savings.
        traits: The other inputs of `function`. There are no savings if they vary by board.
    """
    first, tensors = arguments[0], [trait for trait in traits if isinstance(trait, Tensor)]
    size = first.numel() * max((trait.numel() for trait in tensors), default=1)
    is_shared = all(trait.numel() == trait.shape[-1] for trait in tensors if trait.ndim)
    is_small = size < MIN_RESULT_SIZE or first.numel() == 1
    if is_small or not is_shared or any(argument.requires_grad for argument in arguments):
        return function(*arguments)
    distinct, indices = first.flatten().unique(return_inverse=True)
    for argument in arguments[1:]:
        values, codes = argument.flatten().unique(return_inverse=True)
        distinct, indices = (indices * len(values) + codes).unique(return_inverse=True)
    if 2 * len(distinct) > len(indices):
        return function(*arguments)
    elements = torch.arange(len(indices), device=first.device)
    examples = indices.new_empty(len(distinct)).scatter_(0, indices, elements)
    results = function(*(argument.flatten()[examples, None] for argument in arguments))
    if len(distinct) == 1:
        return results
    return [result.index_select(0, indices).view(*first.shape[:-1], -1) for result in results]
