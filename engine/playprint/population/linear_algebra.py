"""Differentiable operations on large batches of small matrices.

The batch dimensions come last, so that every operation is vectorised over them. LAPACK and
`torch.bmm` would loop over the matrices.
"""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

Matrices = Float[Tensor, "size size *batch"]


class _Inversion(torch.autograd.Function):
    """Inverts by the sweep operator."""

    @staticmethod
    def forward(ctx: Any, matrices: Matrices) -> tuple[Matrices, Tensor]:
        swept = matrices.clone(memory_format=torch.contiguous_format)
        pivots = torch.empty_like(swept[0])
        for index in range(len(swept)):
            row = swept[index].clone()
            pivots[index] = row[index]
            scaled = row / row[index]
            swept.addcmul_(row[:, None], scaled, value=-1)
            scaled[index] = -1 / row[index]
            swept[index] = swept[:, index] = scaled
        ctx.save_for_backward(swept.neg_())
        return swept, pivots.log_().sum(0)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Matrices:
        (inverses,) = ctx.saved_tensors
        by_inverse, by_log_determinant = gradients
        product = multiply_matrices(inverses, by_inverse.contiguous())
        result: Tensor = by_log_determinant * inverses - multiply_matrices(product, inverses)
        return result


def invert_matrices(matrices: Matrices) -> tuple[Matrices, Float[Tensor, "*batch"]]:
    """Return the inverses of positive definite `matrices`, and the matrices' log determinants."""
    inverses, log_determinants = _Inversion.apply(matrices)
    return inverses, log_determinants


def multiply_matrices(left: Matrices, right: Matrices) -> Matrices:
    """Return the product of each matrix in `left` with its matrix in `right`."""
    return (left[:, :, None] * right).sum(1)


def multiply_vectors(matrices: Matrices, vectors: Float[Tensor, "size *batch"]) -> Tensor:
    """Return the product of each of `matrices` with its vector in `vectors`."""
    return (matrices * vectors).sum(1)


def reverse_dimensions(tensor: Tensor) -> Tensor:
    """Return a view that moves the batch between the first and the last dimensions.

    Matrices are transposed, so they must be symmetric.
    """
    return tensor.permute(*reversed(range(tensor.ndim)))
