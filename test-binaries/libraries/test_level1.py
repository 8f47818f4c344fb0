"""Vector routines, against NumPy."""

import numpy as np
import pytest
from harness import assert_close, sample, typed, vector

SHAPES = pytest.mark.parametrize(("length", "x_step", "y_step"), [(1, 1, 1), (37, -2, 3), (70001, 1, 1), (9001, 3, -1)])
REAL_PREFIX = {"S": "S", "D": "D", "C": "Sc", "Z": "Dz"}
REAL_FACTOR_PREFIX = {"S": "S", "D": "D", "C": "Cs", "Z": "Zd"}


@SHAPES
def test_updates(blas, length, x_step, y_step):
    x, y, (alpha, _) = blas.sample(length), blas.sample(length), blas.factors()
    for name, before, after, expected in [
        ("?copy", [], [], (x, x)),
        ("?swap", [], [], (y, x)),
        ("?axpy", [blas.scalar(alpha)], [], (x, alpha * x + y)),
        (
            "?rot",
            [],
            [blas.scalar(0.25, blas.real), blas.scalar(alpha)],
            (x / 4 + alpha * y, y / 4 - alpha.conjugate() * x),
        ),
        (
            REAL_FACTOR_PREFIX[blas.letter] + "rot",
            [],
            [blas.scalar(0.25, blas.real), blas.scalar(2, blas.real)],
            (x / 4 + 2 * y, y / 4 - 2 * x),
        ),
    ]:
        operands = vector(x, x_step), vector(y, y_step)
        blas(name, length, *before, *operands, *after)
        for operand, values in zip(operands, expected, strict=True):
            operand.expect(values)

    scaled = vector(x, x_step)
    blas("?scal", length, blas.scalar(alpha), scaled)
    blas(REAL_FACTOR_PREFIX[blas.letter] + "scal", length, blas.scalar(3, blas.real), scaled)
    scaled.expect(x * alpha * 3 if x_step > 0 else x)


@SHAPES
def test_reductions(blas, length, x_step, y_step):
    x, y = blas.sample(length), blas.sample(length)
    on_device, magnitudes = vector(x, x_step), abs(x.real) + abs(x.imag)
    products = {"?dotu": x @ y, "?dotc": x.conj() @ y} if blas.is_complex else {"?dot": x @ y}
    for name, expected in products.items():
        result = blas.scalar(9)
        blas(name, length, on_device, vector(y, y_step), result)
        assert_close(blas.read(result), [expected])

    index = np.int64 if blas.wide else np.int32
    for name, dtype, expected in [
        (REAL_PREFIX[blas.letter] + "nrm2", blas.real, np.linalg.norm(x.astype(complex))),
        (REAL_PREFIX[blas.letter] + "asum", blas.real, magnitudes.sum()),
        (f"I{blas.letter.lower()}amax", index, magnitudes.argmax() + 1),
        (f"I{blas.letter.lower()}amin", index, magnitudes.argmin() + 1),
    ]:
        result = blas.scalar(-9, dtype)
        blas(name, length, on_device, result)
        assert_close(blas.read(result), [expected if x_step > 0 else 0])


def test_norm_neither_overflows_nor_underflows(blas):
    for scale in np.finfo(blas.real).max / 8, np.finfo(blas.real).tiny:
        result = blas.scalar(0, blas.real)
        blas(REAL_PREFIX[blas.letter] + "nrm2", 2, vector(np.array([3, 4], blas.dtype) * scale, 1), result)
        assert_close(blas.read(result) / scale, [5])


def test_plane_rotation_zeroes_the_second_number(blas):
    for a, b in [blas.factors(), blas.factors()[::-1], (0, 2), (3, 0)]:
        scalars = blas.scalar(a), blas.scalar(b), blas.scalar(9, blas.real), blas.scalar(9)
        blas("?rotg", *scalars)
        r, _, c, s = (blas.read(scalar)[0] for scalar in scalars)
        assert_close(np.array([c * a + s * b, c * b - np.conj(s) * a, c * c + abs(s) ** 2]), [r, 0, 1])


@pytest.mark.parametrize("values", [(2, 3, 5, 1), (2, 3, 1, 5), (2, 3, 5, 0), (1e-9, 1e9, 1, 1)])
def test_modified_rotation_zeroes_the_second_number(blas, values):
    if blas.is_complex:
        return
    scalars, parameters = [blas.scalar(value) for value in values], blas.scalar([9] * 5)
    blas("?rotmg", *scalars, parameters)
    x, y = (vector(np.array([value], blas.dtype), 1) for value in values[2:])
    blas("?rotm", 1, x, y, parameters)
    d1, _, rotated, _ = (blas.read(scalar) for scalar in scalars)
    assert_close(np.concatenate([x.values(), y.values()]), [rotated[0], 0])
    assert_close(d1 * rotated**2, [values[0] * values[2] ** 2 + values[1] * values[3] ** 2])


def test_typed_forms_take_halves(single):
    half, float32, length = 2, 0, 51
    x, y = sample(np.float16, length), sample(np.float16, length)
    scalar, index = single.scalar, np.int64 if single.wide else np.int32

    def operands():
        return typed(vector(x, 2), half), typed(vector(y, -1), half)

    for name, before, after, expected in [
        ("CopyEx", [], [], (x, x)),
        ("SwapEx", [], [], (y, x)),
        ("AxpyEx", [scalar(2), float32], [float32], (x, 2 * x + y)),
        ("RotEx", [], [scalar(2), scalar(3), float32, float32], (2 * x + 3 * y, 2 * y - 3 * x)),
        ("RotmEx", [], [scalar([-1, 1, 2, 3, 4]), float32, float32], (x + 3 * y, 2 * x + 4 * y)),
    ]:
        both = operands()
        single(name, length, *before, *both, *after)
        for operand, values in zip(both, expected, strict=True):
            operand.expect(values)

    first, second = operands()
    for name, others, dtype, after, expected in [
        ("DotEx", [second], np.float16, [half, float32], x.astype(float) @ y),
        ("DotcEx", [second], np.float16, [half, float32], x.astype(float) @ y),
        ("Nrm2Ex", [], np.float16, [half, float32], np.linalg.norm(x.astype(float))),
        ("AsumEx", [], np.float16, [half, float32], abs(x).sum()),
        ("IamaxEx", [], index, [], abs(x).argmax() + 1),
        ("IaminEx", [], index, [], abs(x).argmin() + 1),
    ]:
        result = scalar(0, dtype)
        single(name, length, first, *others, result, *after)
        assert_close(single.read(result), [expected])

    single("ScalEx", length, scalar(3), float32, first, float32)
    first.expect(3 * x)
    a, b, c, s = (scalar(value) for value in (3, 4, 0, 0))
    single("RotgEx", a, b, float32, c, s, float32, float32)
    assert_close(np.concatenate([single.read(value) for value in (a, c, s)]), [5, 0.6, 0.8])
    numbers = [scalar(value) for value in (1, 1, 4, 3, [0] * 5)]
    single("RotmgEx", *(part for number in numbers for part in (number, float32)), float32)
    assert_close(single.read(numbers[0]) * single.read(numbers[2]) ** 2, [25])
