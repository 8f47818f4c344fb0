"""cuBLASLt, against NumPy."""

from itertools import product

import numpy as np
import pytest
from harness import Buffer, Library, driver, matrix, sample, strided
from matrices import N, T, apply

CODES = {np.float32: 0, np.float16: 2}
ORDER, BATCH_COUNT, BATCH_STRIDE = 1, 5, 6
POINTER_MODE, TRANSPOSE_A, TRANSPOSE_B, EPILOGUE, BIAS_POINTER, AUXILIARY_POINTER, AUXILIARY_LEADING = (
    2,
    3,
    4,
    7,
    8,
    11,
    12,
)
RELU, BIAS, GELU, AUXILIARY, GRADIENT = 2, 4, 32, 128, 136
INVALID_VALUE, NOT_SUPPORTED, COMPUTE_32F = 7, 15, 68


class Lt:
    def __init__(self, version):
        driver()
        self.library, self.made = Library(f"libcublasLt.so.{version}"), []
        self.handle = self.library.output("cublasLtCreate")

    def describe(self, kind, arguments, attributes):
        descriptor = self.library.output(f"cublasLt{kind}Create", *arguments)
        self.made.append((kind, descriptor))
        for attribute, value in attributes.items():
            value, back = np.array([value]), np.zeros_like([value])
            self.library(f"cublasLt{kind}SetAttribute", descriptor, attribute, value, value.nbytes)
            self.library(f"cublasLt{kind}GetAttribute", descriptor, attribute, back, back.nbytes, None)
            assert back == value
        return descriptor

    def operand(self, members, by_rows=False):
        """A batch, whose arguments are its address and its layout."""
        batch = strided(apply(T, members) if by_rows else members)
        address, leading, distance = batch.arguments
        attributes = {ORDER: np.int32(by_rows), BATCH_COUNT: np.int32(len(members)), BATCH_STRIDE: np.int64(distance)}
        batch.layout = self.describe(
            "MatrixLayout", [CODES[members.dtype.type], *members.shape[1:], leading], attributes
        )
        batch.arguments = [address, batch.layout]
        return batch

    def multiply(self, attributes, alpha, a, b, beta, c, d):
        description = self.describe("MatmulDesc", [COMPUTE_32F, 0], attributes)
        preference = self.describe("MatmulPreference", [], {1: np.uint64(1 << 20)})
        layouts, found, count = (
            [operand.layout for operand in (a, b, c, d)],
            np.zeros(24, np.uint64),
            np.zeros(1, np.int32),
        )
        search = self.handle, description, *layouts, preference, 2, found, count
        if status := self.library.status("cublasLtMatmulAlgoGetHeuristic", *search):
            return status
        self.library("cublasLtMatmulAlgoGetHeuristicForStream", *search, 0)
        assert count == 1
        self.library("cublasLtMatmulAlgoCheckForStream", self.handle, description, *layouts, found, found[12:], 0)
        self.library("cublasLtMatmulAlgoCheck", self.handle, description, *layouts, found, found[12:])
        return self.library.status("cublasLtMatmul", self.handle, description, alpha, a, b, beta, c, d, found, 0, 0, 0)


@pytest.fixture(params=[12, 13])
def lt(request):
    opened = Lt(request.param)
    yield opened
    for kind, descriptor in opened.made:
        opened.library(f"cublasLt{kind}Destroy", descriptor)
    opened.library("cublasLtDestroy", opened.handle)


def number(value):
    return np.array([value], np.float32)


def test_orders_and_transposes(lt):
    a, b, c = sample(np.float32, 3, 21, 9), sample(np.float32, 3, 9, 14), sample(np.float32, 3, 21, 14)
    for op_a, op_b, a_by_rows, d_by_rows in product([N, T], [N, T], [False, True], [False, True]):
        attributes = {TRANSPOSE_A: np.int32(op_a), TRANSPOSE_B: np.int32(op_b), POINTER_MODE: np.int32(1)}
        x, y = lt.operand(apply(op_a, a), a_by_rows), lt.operand(apply(op_b, b))
        z, result = lt.operand(c, d_by_rows), lt.operand(c * np.nan, d_by_rows)
        assert lt.multiply(attributes, Buffer(number(2)), x, y, Buffer(number(-1)), z, result) == 0
        result.expect(apply(d_by_rows, 2 * (a @ b) - c))


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("code", [RELU, BIAS, RELU | BIAS, GELU, GELU | BIAS, GELU | BIAS | AUXILIARY])
def test_epilogues(lt, dtype, code):
    a, b, bias = sample(dtype, 1, 390, 9), sample(dtype, 1, 9, 14), Buffer(sample(dtype, 390, 1))
    result, copy = lt.operand(np.full((1, 390, 14), np.nan, dtype)), matrix(np.zeros((390, 14), dtype))
    attributes = {EPILOGUE: np.uint32(code), BIAS_POINTER: np.uint64(bias.address)}
    attributes |= {AUXILIARY_POINTER: np.uint64(copy.address), AUXILIARY_LEADING: np.int64(copy.arguments[1])}
    assert lt.multiply(attributes, number(1), lt.operand(a), lt.operand(b), number(0), result, result) == 0
    x = a.astype(float) @ b + (bias.initial if code & BIAS else 0)
    gelu = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    result.expect(np.maximum(x, 0) if code & RELU else gelu if code & GELU else x)
    copy.expect(x[0] * bool(code & AUXILIARY))


def test_refusals_leave_the_result_alone(lt):
    values = sample(np.float32, 1, 4, 4)
    square, wide = lt.operand(values), lt.operand(sample(np.float32, 1, 4, 5))
    assert lt.multiply({}, number(1), wide, square, number(1), square, square) == INVALID_VALUE
    assert (
        lt.multiply({EPILOGUE: np.uint32(GRADIENT)}, number(1), square, square, number(1), square, square)
        == NOT_SUPPORTED
    )
    assert lt.library.status("cublasLtMatrixLayoutSetAttribute", square.layout, ORDER, number(0), 8) == INVALID_VALUE
    assert lt.library.status("cublasLtMatmulDescSetAttribute", square.layout, EPILOGUE, number(0), 4) == INVALID_VALUE
    square.expect(values)


def test_transform(lt):
    a, b = sample(np.float32, 2, 9, 70), sample(np.float16, 2, 70, 9)
    description, result = lt.describe("MatrixTransformDesc", [0], {2: np.int32(T)}), lt.operand(b, by_rows=True)
    lt.library(
        "cublasLtMatrixTransform", lt.handle, description, number(2), lt.operand(a), number(3), lt.operand(b), result, 0
    )
    result.expect(2 * a + 3 * apply(T, b))


def test_descriptors_in_the_programs_memory_can_be_copied(lt):
    for kind, arguments, attribute, expected in [
        ("MatrixLayout", [2, 3, 4, 5], 0, 2),
        ("MatmulDesc", [COMPUTE_32F, 0], 0, COMPUTE_32F),
        ("MatrixTransformDesc", [1], 0, 1),
        ("MatmulPreference", [], 5, 256),
    ]:
        memory = np.zeros(23 if kind == "MatmulDesc" else 8, np.uint64)
        lt.library(f"cublasLt{kind}Init_internal", memory, memory.nbytes, *arguments)
        before = memory.copy(), attribute
        assert lt.library.output(f"cublasLt{kind}GetAttribute", 4, None, before=before, dtype=np.uint32) == expected


def test_an_algorithm_can_be_chosen_by_hand(lt):
    types, ids, algorithm = [lt.handle, COMPUTE_32F, 0, 0, 0, 0, 0], np.ones(4, np.int32), np.zeros(8, np.uint64)
    assert lt.library.output("cublasLtMatmulAlgoGetIds", before=[*types, 4, ids]) == 1
    lt.library("cublasLtMatmulAlgoInit", *types, ids[0], algorithm)
    lt.library("cublasLtMatmulAlgoConfigSetAttribute", algorithm, 1, np.array([15], np.int32), 4)
    assert lt.library.output("cublasLtMatmulAlgoConfigGetAttribute", 4, None, before=[algorithm, 1]) == 15
    assert lt.library.output("cublasLtMatmulAlgoCapGetAttribute", 4, None, before=[algorithm, 3]) == 1
