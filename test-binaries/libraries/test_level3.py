"""Matrix routines, against NumPy."""

from itertools import product

import numpy as np
import pytest
from harness import Buffer, assert_close, bfloat16_bits, listed, matrix, sample, strided, typed
from matrices import LEFT, LOWER, RIGHT, UPPER, C, N, T, apply, mirrored, triangle, triangular, updated

CODES = {np.float32: 0, np.float64: 1, np.float16: 2, np.int8: 3, np.complex64: 4, np.complex128: 5, np.int32: 10}
BFLOAT16 = 14
COMPUTE_16F, COMPUTE_32F, COMPUTE_64F, COMPUTE_32I, COMPUTE_TF32 = 64, 68, 70, 72, 77
# The last sizes cross the edges of tiles, of copied panels and of the kernels' blocks.
SIZES = [(1, 1, 1), (21, 5, 3), (1, 33, 17), (33, 3, 70), (9, 4, 0), (101, 67, 530)]


@pytest.mark.parametrize("size", SIZES)
def test_general_products(blas, size):
    (m, n, k), (alpha, beta) = size, blas.factors()
    a, b, c = blas.sample(m, k), blas.sample(k, n), blas.sample(m, n)
    for name, ops in product(["?gemm"] + ["?gemm3m"] * blas.is_complex, product([N, T, C], repeat=2)):
        result, factors = matrix(c), [matrix(apply(op, values)) for op, values in zip(ops, (a, b), strict=True)]
        blas(name, *ops, *size, blas.scalar(alpha), *factors, blas.scalar(beta), result)
        result.expect(alpha * (a @ b) + beta * c)


def test_zero_factors_hide_nans(blas):
    a, b, c = blas.sample(20, 9), blas.sample(9, 6), blas.sample(20, 6)
    for columns, (alpha, beta) in product([1, 6], [(2, 0), (0, 2), (0, 0)]):
        result, factor = (
            matrix(c[:, :columns] * blas.real(1 if beta else np.nan)),
            a * blas.real(1 if alpha else np.nan),
        )
        blas("?gemm", N, N, 20, columns, 9, blas.scalar(alpha), matrix(factor), matrix(b), blas.scalar(beta), result)
        result.expect((alpha * (a @ b) + beta * c)[:, :columns])


def test_batched_products(blas):
    a, b, c, (alpha, beta) = blas.sample(70, 13, 5), blas.sample(70, 5, 7), blas.sample(70, 13, 7), blas.factors()
    for stem, (form, lay_out) in product(
        ["?gemm"] + ["?gemm3m"] * (blas.letter == "C"), [("Batched", listed), ("StridedBatched", strided)]
    ):
        result, factors = lay_out(c), [lay_out(apply(C, a)), lay_out(b)]
        blas(stem + form, C, N, 13, 7, 5, blas.scalar(alpha), *factors, blas.scalar(beta), result, 70)
        result.expect(alpha * (a @ b) + beta * c)


def test_grouped_products(blas):
    if blas.is_complex:
        return
    blas("SetPointerMode", 0)
    groups = [
        [blas.sample(count, *shape) for shape in [(m, k), (k, 3), (m, 3)]] for count, m, k in [(2, 4, 5), (3, 7, 2)]
    ]

    def numbers(*values):
        return np.array(values, np.int64 if blas.wide else np.int32)

    for name, code in ("?gemmGroupedBatched", []), ("GemmGroupedBatchedEx", [CODES[blas.dtype]]):
        batches = [[listed(group[index]) for group in groups] for index in range(3)]
        a, b, c = (
            [Buffer(np.concatenate([batch.addresses.initial for batch in both])), *code, numbers(*leading)]
            for both, leading in zip(batches, [(7, 10), (8, 5), (7, 10)], strict=True)
        )
        ops, sizes = [np.zeros(2, np.int32)] * 2, [numbers(4, 7), numbers(3, 3), numbers(5, 2)]
        alphas, betas = np.array([[2, 3], [0, 1]], blas.dtype)
        compute = [COMPUTE_32F if blas.letter == "S" else COMPUTE_64F] * len(code)
        blas(name, *ops, *sizes, alphas, *a, *b, betas, *c, 2, numbers(2, 3), *compute)
        for result, (x, y, z), alpha, beta in zip(batches[2], groups, alphas, betas, strict=True):
            result.expect(alpha * (x @ y) + beta * z)


@pytest.mark.parametrize(
    ("factors", "results", "scale", "compute"),
    [
        (np.float16, np.float16, np.float16, COMPUTE_16F),
        (np.float16, np.float16, np.float32, COMPUTE_32F),
        (np.float16, np.float32, np.float32, COMPUTE_32F),
        (np.int8, np.int32, np.int32, COMPUTE_32I),
        (np.int8, np.float32, np.float32, COMPUTE_32F),
        (np.float32, np.float32, np.float32, COMPUTE_TF32),
        (np.float32, np.float32, np.float32, CODES[np.float32]),
        (np.complex128, np.complex128, np.complex128, COMPUTE_64F),
    ],
)
def test_mixed_types(single, factors, results, scale, compute):
    m, n, k = 396, 12, 400
    a, b, c = sample(factors, 2, m, k), sample(factors, 2, k, n), sample(results, 2, m, n)
    expected = 2 * (a.astype(np.result_type(factors, float)) @ b) - 3 * c
    for name, lay_out, after in [
        ("GemmEx", lambda members, padding: matrix(members[0], padding=padding), []),
        ("GemmBatchedEx", listed, [2]),
        ("GemmStridedBatchedEx", strided, [2]),
    ]:
        x, y, result = (typed(lay_out(values, 4), CODES[values.dtype.type]) for values in (apply(T, a), b, c))
        single(
            name, T, N, m, n, k, single.scalar(2, scale), x, y, single.scalar(-3, scale), result, *after, compute, -1
        )
        result.expect(expected if after else expected[0])


def test_halves_are_summed_in_single_precision(single):
    ones, result, one = matrix(np.ones((3000, 1), np.float16)), matrix(np.zeros((1, 1), np.float16)), np.float16
    single("Hgemm", T, N, 1, 1, 3000, single.scalar(1, one), ones, ones, single.scalar(0, one), result)
    result.expect(np.array([[3000]]))


def test_named_half_forms(single):
    a, x, y = (sample(np.float32, 4, *shape) for shape in [(5, 3), (3, 1), (5, 1)])
    expected = 2 * (a @ x) + y
    narrow = {"H": np.float16, "T": bfloat16_bits, "S": np.float32}
    for form, lay_out in ("Batched", listed), ("StridedBatched", strided):
        result, scalars = lay_out(np.float16(y)), [single.scalar(value, np.float16) for value in (2, 1)]
        factors = lay_out(np.float16(a)), lay_out(np.float16(x))
        single("Hgemm" + form, N, N, 5, 1, 3, scalars[0], *factors, scalars[1], result, 4)
        result.expect(expected)
        for types in "HSH", "HSS", "TST", "TSS":
            factors = lay_out(narrow[types[0]](a)), lay_out(narrow[types[0]](apply(T, x)))
            result = lay_out(narrow[types[2]](apply(T, y)))
            single(f"{types}gemv{form}", N, 5, 3, single.scalar(2), *factors, single.scalar(1), result, 4)
            values = result.values()
            values = (values.astype(np.uint32) << 16).view(np.float32) if types[2] == "T" else values
            assert_close(values, apply(T, expected), units=1 << 15 if types[2] == "T" else 1)


def test_forms_with_typed_operands(single):
    a, b, c = (sample(np.float32, 6, 6) for _ in range(3))
    result, factors = typed(matrix(c), 0), [typed(matrix(bfloat16_bits(values)), BFLOAT16) for values in (a, b)]
    single("SgemmEx", N, N, 6, 6, 6, single.scalar(2), *factors, single.scalar(1), result)
    result.expect(2 * (a @ b) + c)

    a, one, zero = sample(np.complex64, 6, 6), single.scalar(1, np.complex64), single.scalar(0, np.complex64)
    factor, mask = typed(matrix(a), 4), triangle(UPPER, 6)
    for suffix in "Ex", "3mEx":
        result = typed(matrix(a), 4)
        single("Cgemm" + suffix, N, N, 6, 6, 6, one, factor, factor, zero, result)
        result.expect(a @ a)
        for name, op in ("Csyrk", T), ("Cherk", C):
            result = typed(matrix(a, mask), 4)
            single(name + suffix, UPPER, N, 6, 6, one, factor, zero, result)
            result.expect(a @ apply(op, a))


@pytest.mark.parametrize("shape", [(1, 1), (21, 38), (391, 3)])
def test_symmetric_products(blas, shape):
    b, c, (alpha, beta) = blas.sample(*shape), blas.sample(*shape), blas.factors()
    for side, fill, hermitian in product([LEFT, RIGHT], [LOWER, UPPER], {False, blas.is_complex}):
        stored, mask, result = blas.sample(shape[side], shape[side]), triangle(fill, shape[side]), matrix(c)
        a, operands = mirrored(stored, mask, hermitian), [matrix(stored, mask), matrix(b)]
        blas(
            "?hemm" if hermitian else "?symm",
            side,
            fill,
            *shape,
            blas.scalar(alpha),
            *operands,
            blas.scalar(beta),
            result,
        )
        result.expect(alpha * (a @ b if side == LEFT else b @ a) + beta * c)


@pytest.mark.parametrize("size", [(1, 1), (37, 11), (390, 2)])
def test_rank_updates(blas, size):
    a, b, c, (alpha, beta) = blas.sample(*size), blas.sample(*size), blas.sample(size[0], size[0]), blas.factors()
    for fill, transposed, hermitian in product([LOWER, UPPER], [False, True], {False, blas.is_complex}):
        adjoint, real = C if hermitian else T, blas.real if hermitian else None
        op, stem, mask = adjoint if transposed else N, "?her" if hermitian else "?syr", triangle(fill, size[0])
        x, y, term = matrix(apply(op, a)), matrix(apply(op, b)), alpha * a @ apply(adjoint, b)
        for name, arguments, change in [
            ("k", [blas.scalar(3, real), x], 3 * a @ apply(adjoint, a)),
            ("kx", [blas.scalar(alpha), x, y], term),
            ("2k", [blas.scalar(alpha), x, y], term + apply(adjoint, term)),
        ]:
            result = matrix(c, mask)
            blas(stem + name, fill, op, *size, *arguments, blas.scalar(beta.real, real), result)
            result.expect(updated(beta.real * c, change, hermitian))


@pytest.mark.parametrize("shape", [(1, 1), (21, 38), (391, 19)])
def test_triangular_products_and_solves(blas, shape):
    b, (alpha, _) = blas.sample(*shape), blas.factors()
    for side, fill, unit in product([LEFT, RIGHT], [LOWER, UPPER], [False, True]):
        a, stored = triangular(blas, triangle(fill, shape[side]), unit)
        on_device = matrix(a, stored)
        for op in N, T, C:
            form, in_place, apart = (side, fill, op, unit, *shape), matrix(b), matrix(b * blas.real(np.nan))
            for result in apart, in_place:
                blas("?trmm", *form, blas.scalar(alpha), on_device, in_place, result)
                result.expect(alpha * (apply(op, a) @ b if side == LEFT else b @ apply(op, a)))
            blas("?trsm", *form, blas.scalar(1 / alpha), on_device, in_place)
            in_place.expect(b)


def test_batched_solves(blas):
    a = np.array([triangular(blas, triangle(UPPER, 20), False)[0] for _ in range(5)])
    x = blas.sample(5, 3, 20)
    result = listed(x @ a)
    blas("?trsmBatched", RIGHT, UPPER, N, 0, 3, 20, blas.scalar(2), listed(a), result, 5)
    result.expect(2 * x)
