"""The forms of matrices that the tests of levels 2 and 3 share."""

import numpy as np
from harness import band_mask

LOWER, UPPER, LEFT, RIGHT, N, T, C = 0, 1, 0, 1, 0, 1, 2


def apply(op, values):
    """Does to a matrix, or to each of a batch, what a `cublasOperation_t` says."""
    values = values.swapaxes(-1, -2) if op else values
    return values.conj() if op == C else values


def sides(fill, width):
    """The diagonals of a triangle's band, below and above the main one."""
    return (0, width) if fill == UPPER else (width, 0)


def triangle(fill, size, width=None):
    return band_mask((size, size), *sides(fill, size if width is None else width))


def mirrored(stored, mask, hermitian):
    """The matrix that a triangle stands for."""
    off_diagonal, diagonal = stored * (mask & ~np.eye(len(mask), dtype=bool)), np.diag(stored)
    return off_diagonal + apply(C if hermitian else T, off_diagonal) + np.diag(diagonal.real if hermitian else diagonal)


def triangular(blas, mask, unit):
    """A well-conditioned triangular matrix, and which of its elements a routine may read."""
    diagonal = np.eye(len(mask), dtype=bool)
    values = blas.sample(*mask.shape) * mask / blas.real(len(mask))
    values[diagonal] = 1 if unit else values[diagonal] + blas.factors()[1] * 2
    return values, mask & ~diagonal if unit else mask


def updated(old, change, hermitian):
    """A Hermitian update drops the imaginary part of the diagonal."""
    new = old + change
    if hermitian:
        np.fill_diagonal(new, np.diag(new).real)
    return new
