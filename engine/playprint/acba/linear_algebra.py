"""Cholesky routines for the tiny systems inside kernels, where a LAPACK call would dominate."""

import numpy as np

from playprint.acba.kernels import Floats, compile_inline


@compile_inline
def factor_cholesky(matrix: Floats, size: int) -> float:
    """Factor the lower triangle of the leading `size` block in place; return its determinant."""
    determinant = 1.0
    for i in range(size):
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = total / matrix[j, j] if j < i else np.sqrt(total)
        determinant *= matrix[i, i] ** 2
    return determinant


@compile_inline
def solve_cholesky(factor: Floats, vector: Floats, size: int) -> None:
    """Overwrite `vector` with the solution of the system that `factor_cholesky` factored."""
    for i in range(size):
        for k in range(i):
            vector[i] -= factor[i, k] * vector[k]
        vector[i] /= factor[i, i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            vector[i] -= factor[k, i] * vector[k]
        vector[i] /= factor[i, i]
