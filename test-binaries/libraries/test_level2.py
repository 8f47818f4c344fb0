"""Matrix-vector routines, against NumPy."""

from itertools import product

import pytest
from harness import band_mask, banded, listed, matrix, packed, strided, vector
from matrices import LOWER, UPPER, C, N, T, apply, mirrored, sides, triangle, triangular, updated

WIDTH = 3
STEPS = [(1, 1), (-2, 3)]


def layouts(fill, size):
    """Each layout's letter, the sizes that its routines take, the elements that it holds, and how to make one."""
    whole = triangle(fill, size)
    yield "full", [size], whole, lambda values, stored: matrix(values, stored)
    yield "p", [size], whole, lambda values, stored: packed(values, whole, stored)
    yield (
        "b",
        [size, WIDTH],
        triangle(fill, size, WIDTH),
        lambda values, stored: banded(values, *sides(fill, WIDTH), stored),
    )


def check_product(blas, name, before, a, stored, steps):
    x, y, (alpha, beta) = blas.sample(a.shape[1]), blas.sample(a.shape[0]), blas.factors()
    result = vector(y, steps[1])
    blas(name, *before, blas.scalar(alpha), stored, vector(x, steps[0]), blas.scalar(beta), result)
    result.expect(alpha * (a @ x) + beta * y)


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (13, 37), (403, 391)])
def test_general_products(blas, shape):
    a = blas.sample(*shape)
    full, band = matrix(a), banded(a, 2, 5)
    for op, steps in product([N, T, C], [*STEPS, (1, -1), (-1, 1)]):
        check_product(blas, "?gemv", [op, *shape], apply(op, a), full, steps)
        check_product(blas, "?gbmv", [op, *shape, 2, 5], apply(op, a * band_mask(shape, 2, 5)), band, steps)


def test_batched_products(blas):
    a, x, y, (alpha, beta) = blas.sample(5, 9, 7), blas.sample(5, 1, 9), blas.sample(5, 1, 7), blas.factors()
    for name, lay_out in ("?gemvBatched", listed), ("?gemvStridedBatched", strided):
        result = lay_out(y)
        blas(name, T, 9, 7, blas.scalar(alpha), lay_out(a), lay_out(x), blas.scalar(beta), result, 5)
        result.expect(alpha * (x @ a) + beta * y)


@pytest.mark.parametrize("size", [1, 19, 70])
def test_symmetric_products(blas, size):
    a = blas.sample(size, size)
    for fill, steps, hermitian in product([LOWER, UPPER], STEPS, {False, blas.is_complex}):
        for layout, sizes, mask, lay_out in layouts(fill, size):
            if layout == "full" or hermitian == blas.is_complex:
                name = {"full": ["sy", "he"], "p": ["sp", "hp"], "b": ["sb", "hb"]}[layout][hermitian]
                check_product(blas, f"?{name}mv", [fill, *sizes], mirrored(a, mask, hermitian), lay_out(a, mask), steps)


@pytest.mark.parametrize("size", [1, 19, 70])
def test_triangular_products_and_solves(blas, size):
    x = blas.sample(size)
    for fill, unit in product([LOWER, UPPER], [False, True]):
        for layout, sizes, mask, lay_out in layouts(fill, size):
            a, stored = triangular(blas, mask, unit)
            on_device, name = lay_out(a, stored), "?t" + layout.replace("full", "r")
            for op, step in product([N, T, C], [1, -2]):
                result = vector(x, step)
                blas(name + "mv", fill, op, unit, *sizes, on_device, result)
                result.expect(apply(op, a) @ x)
                blas(name + "sv", fill, op, unit, *sizes, on_device, result)
                result.expect(x)


@pytest.mark.parametrize("shape", [(1, 1), (13, 37), (130, 67)])
def test_general_updates(blas, shape):
    a, x, y, (alpha, _) = blas.sample(*shape), blas.sample(shape[0], 1), blas.sample(shape[1], 1), blas.factors()
    for (name, op), steps in product([("?geru", T), ("?gerc", C)] if blas.is_complex else [("?ger", T)], STEPS):
        result = matrix(a)
        blas(name, *shape, blas.scalar(alpha), vector(x[:, 0], steps[0]), vector(y[:, 0], steps[1]), result)
        result.expect(a + alpha * x @ apply(op, y))


@pytest.mark.parametrize("size", [1, 37])
def test_symmetric_updates(blas, size):
    a, x, y, (alpha, _) = blas.sample(size, size), blas.sample(size, 1), blas.sample(size, 1), blas.factors()
    for fill, steps, hermitian in product([LOWER, UPPER], STEPS, {False, blas.is_complex}):
        op, vectors = C if hermitian else T, [vector(x[:, 0], steps[0]), vector(y[:, 0], steps[1])]
        for layout, _, mask, lay_out in layouts(fill, size):
            if layout == "b" or (layout == "p" and hermitian != blas.is_complex):
                continue
            name, result = {"full": ["?syr", "?her"], "p": ["?spr", "?hpr"]}[layout][hermitian], lay_out(a, mask)
            blas(name, fill, size, blas.scalar(3, blas.real if hermitian else None), vectors[0], result)
            once = updated(a, 3 * x @ apply(op, x), hermitian)
            result.expect(once)
            blas(name + "2", fill, size, blas.scalar(alpha), *vectors, result)
            term = alpha * x @ apply(op, y)
            result.expect(updated(once, term + apply(op, term), hermitian))
