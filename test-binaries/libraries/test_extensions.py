"""What cuBLAS adds to BLAS, against NumPy and its LAPACK."""

from itertools import product

import numpy as np
import pytest
from harness import Buffer, assert_close, listed, matrix, packed, vector
from matrices import LEFT, LOWER, RIGHT, UPPER, C, N, T, apply, triangle

COUNT = 4


@pytest.mark.parametrize("shape", [(1, 1), (70, 131)])
def test_sums_and_diagonal_products(blas, shape):
    a, b, (alpha, beta) = blas.sample(*shape), blas.sample(*shape), blas.factors()
    for ops in product([N, T, C], repeat=2):
        result, x, y = matrix(a * blas.real(np.nan)), matrix(apply(ops[0], a)), matrix(apply(ops[1], b))
        blas("?geam", *ops, *shape, blas.scalar(alpha), x, blas.scalar(beta), y, result)
        result.expect(alpha * a + beta * b)
    blas("?geam", N, N, *shape, blas.scalar(2), result, blas.scalar(0), None, shape[0], result)
    result.expect(2 * (alpha * a + beta * b))

    for side, step in product([LEFT, RIGHT], [1, -3]):
        x = blas.sample(shape[side])
        blas("?dgmm", side, *shape, matrix(a), vector(x, step), result)
        result.expect(x[:, None] * a if side == LEFT else a * x)


@pytest.mark.parametrize("fill", [LOWER, UPPER])
def test_packing(blas, fill):
    a, mask = blas.sample(70, 70), triangle(fill, 70)
    short, full = packed(a * 0, mask), matrix(a * 0, mask)
    blas("?trttp", fill, 70, matrix(a), short)
    blas("?tpttr", fill, 70, short, full)
    short.expect(a)
    full.expect(a)


@pytest.mark.parametrize("size", [1, 5, 32])
def test_lu(blas, size):
    # Shuffled rows of a well-conditioned matrix, so that pivoting matters.
    a = np.roll(blas.sample(COUNT, size, size) + np.eye(size, dtype=blas.dtype) * 4 * size, 2, axis=1)
    factors, x = listed(a), blas.sample(COUNT, size, 3)
    pivots, singular = Buffer(np.zeros((COUNT, size), np.int32)), Buffer(np.full(COUNT, 9, np.int32))
    blas("?getrfBatched", size, factors, pivots, singular, COUNT)
    assert not singular.read().any()
    for original, both, exchanges in zip(a.copy(), factors.values(), pivots.read(), strict=True):
        for row, other in enumerate(exchanges - 1):
            original[[row, other]] = original[[other, row]]
        assert_close((np.tril(both, -1) + np.eye(size, dtype=blas.dtype)) @ np.triu(both), original)

    for op in N, T, C:
        result, info = listed(apply(op, a) @ x), np.ones(1, np.int32)
        blas("?getrsBatched", op, size, 3, factors, pivots, result, info, COUNT)
        result.expect(x)
        assert info == 0
    for name, given in ("?getriBatched", [factors, pivots]), ("?matinvBatched", [listed(a)]):
        result = listed(a)
        blas(name, size, *given, result, singular, COUNT)
        result.expect(np.linalg.inv(a))


def test_lu_reports_the_first_zero_pivot(blas):
    singular = Buffer(np.zeros(2, np.int32))
    a = listed(np.array([np.diag([1, 0, 0]), np.eye(3)], blas.dtype))
    blas("?getrfBatched", 3, a, None, singular, 2)
    assert list(singular.read()) == [2, 0]


@pytest.mark.parametrize("shape", [(1, 1), (9, 4), (30, 19), (3, 5)])
def test_qr(blas, shape):
    a, info = blas.sample(COUNT, *shape) + np.eye(*shape, dtype=blas.dtype) * 8, np.ones(1, np.int32)
    result, factors = listed(a), listed(np.zeros((COUNT, min(shape), 1), blas.dtype))
    blas("?geqrfBatched", *shape, result, factors.addresses, info, COUNT)
    reflections, expected = np.linalg.qr(a, "raw")
    result.expect(apply(T, reflections))
    factors.expect(expected[..., None])
    assert info == 0

    if shape[0] >= shape[1]:
        b = blas.sample(COUNT, shape[0], 2)
        result = listed(b)
        blas("?gelsBatched", N, *shape, 2, listed(a), result, info, None, COUNT)
        assert_close(result.values()[:, : shape[1]], np.linalg.pinv(a) @ b)
