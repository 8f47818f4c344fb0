"""cuFFT, against NumPy."""

from itertools import product

import numpy as np
import pytest
from harness import Buffer, Library, Operand, assert_close, driver, sample
from test_compilers import Compiler, compile_source, text

R2C, C2R, C2C, DOUBLE = 0x2A, 0x2C, 0x29, 0x40
NAMES = {R2C: "R2C", C2R: "C2R", C2C: "C2C", R2C | DOUBLE: "D2Z", C2R | DOUBLE: "Z2D", C2C | DOUBLE: "Z2Z"}
INVALID_PLAN, ALLOCATION_FAILED, INVALID_TYPE, INVALID_VALUE, INVALID_SIZE = 1, 2, 3, 4, 8
LINKING_FAILED = 19
SIZES = [(1,), (2,), (17,), (1000,), (1031,), (6, 9), (33, 40), (5, 1, 4), (12, 21, 70)]


@pytest.fixture
def fft():
    driver()
    return Library("libcufft.so.12")


def transform_pair(code, sizes, batches, sign):
    """An input and its output."""
    real, spectral = (np.float64, np.complex128) if code & DOUBLE else (np.float32, np.complex64)
    axes, count = range(1, len(sizes) + 1), int(np.prod(sizes))
    if code & ~DOUBLE == C2C:
        x = sample(spectral, batches, *sizes)
        return x, np.fft.fftn(x, axes=axes) if sign < 0 else np.fft.ifftn(x, axes=axes) * count
    x = sample(real, batches, *sizes)
    spectrum = np.fft.rfftn(x, axes=axes)
    return (x, spectrum) if code & ~DOUBLE == R2C else (spectrum, x * count)


def places(shape, held, stride, distance):
    member, *indices = np.indices(shape)
    return member * distance + np.ravel_multi_index(indices, held) * stride


def check(fft, plan, code, sign, pair, layouts, in_place):
    """`layouts` holds the places of the input and of the output."""
    (x, expected), (source, target) = pair, layouts
    if in_place:
        memory = np.zeros((max(source.max(), target.max()) + 2) * 16, np.uint8)
        memory.view(x.dtype)[source] = x
        data = Buffer(memory)
        fft("cufftExec" + NAMES[code], plan, data, data, sign)
        assert_close(data.read().view(expected.dtype)[target], expected)
        return
    data, result = Operand(x, source), Operand(expected * 0, target)
    fft("cufftExec" + NAMES[code], plan, data, result, sign)
    result.expect(expected)
    if code & ~DOUBLE != C2R:
        data.expect(x)


@pytest.mark.parametrize("code", NAMES)
@pytest.mark.parametrize("sizes", SIZES)
def test_basic_layouts(fft, code, sizes):
    batches = 19 if len(sizes) == 1 else 1
    plan = fft.output(f"cufftPlan{len(sizes)}d", *sizes, code, batches, dtype=np.int32)
    for sign, in_place in product([-1, 1], [False, True]):
        pair, layouts = transform_pair(code, sizes, batches, sign), []
        for values in pair:
            padded = in_place and not np.iscomplexobj(values)
            held = (*sizes[:-1], sizes[-1] // 2 * 2 + 2 if padded else values.shape[-1])
            layouts.append(places(values.shape, held, 1, np.prod(held)))
        check(fft, plan, code, sign, pair, layouts, in_place)
    fft("cufftDestroy", plan)


@pytest.mark.parametrize("code", NAMES)
@pytest.mark.parametrize("sizes", [(30,), (7, 10), (3, 20, 5)])
@pytest.mark.parametrize("in_place", [False, True])
def test_advanced_layouts(fft, code, sizes, in_place):
    batches, pair = 3, transform_pair(code, sizes, 3, -1)
    # The members of the input are interleaved, and those of the output lie apart.
    held = [np.array(values.shape[1:]) + extra for values, extra in zip(pair, [1, 2], strict=True)]
    sides = [(held[0], batches, 1), (held[1], 2, 2 * held[1].prod() + 3)]
    layouts = [places(values.shape, *side) for values, side in zip(pair, sides, strict=True)]
    codes = [{"float32": 0, "float64": 1, "complex64": 4, "complex128": 5}[values.dtype.name] for values in pair]
    for name, width in (
        ("cufftMakePlanMany", np.int32),
        ("cufftMakePlanMany64", np.int64),
        ("cufftXtMakePlanMany", np.int64),
    ):
        plan, (source, target) = fft.output("cufftCreate"), ([side[0].astype(width), *side[1:]] for side in sides)
        rest = [*source, *target, code, batches, np.zeros(1, np.uint64)]
        if "Xt" in name:
            rest = [*source, codes[0], *target, codes[1], *rest[-2:], codes[in_place]]
        fft(name, plan, len(sizes), np.array(sizes, width), *rest)
        check(fft, plan, code, -1, pair, layouts, in_place)
        fft("cufftDestroy", plan)


CALLBACKS = """
__device__ IN load(void *data, unsigned long long offset, void *info, void *) {
    return ((IN *)info)[offset];
}
__device__ void cufftJITCallbackStoreSTORED(void *data, unsigned long long offset, OUT value, void *, void *) {
    ((OUT *)data)[offset + 1] = value;
}"""
C_TYPES = {"complex64": "float2", "complex128": "double2", "float32": "float", "float64": "double"}


@pytest.mark.parametrize("code", [R2C, C2R | DOUBLE])
def test_callbacks_load_and_store(fft, code):
    """One reads another array than the input, and the other writes one element late."""
    x, expected = transform_pair(code, (6, 10), 3, -1)
    kinds = [list(C_TYPES).index(values.dtype.name) for values in (x, expected)]
    source = CALLBACKS.replace("IN", C_TYPES[x.dtype.name]).replace("OUT", C_TYPES[expected.dtype.name])
    source = source.replace("STORED", ["Complex", "DoubleComplex", "Real", "DoubleReal"][kinds[1]])
    ir = compile_source(["-arch=compute_80", "-dlto", "-rdc=true"], "LTOIR", source)
    Compiler("libnvJitLink.so.13", [])
    held = np.array([6, 11], np.int32)
    source, target = (places(values.shape, held, 1, 70) for values in (x, expected))
    data, result, plan = Operand(x, source), Operand(expected * 0, target + 1), fft.output("cufftCreate")
    fft("cufftXtSetJITCallback", plan, text("load"), ir, len(ir), kinds[0], np.array([data.address]))
    fft("cufftXtSetJITCallback", plan, None, ir, len(ir), 4 + kinds[1], None)
    fft("cufftMakePlanMany", plan, 2, np.array([6, 10], np.int32), held, 1, 70, held, 1, 70, code, 3, None)
    fft("cufftExec" + NAMES[code], plan, Buffer(np.zeros(1)), result)
    result.expect(expected)
    fft("cufftDestroy", plan)

    plan = fft.output("cufftCreate")
    fft("cufftXtSetJITCallback", plan, text("absent"), ir, len(ir), kinds[0], None)
    assert fft.status("cufftMakePlan1d", plan, 8, C2C, 1, None) == INVALID_TYPE
    assert fft.status("cufftMakePlan1d", plan, 8, code, 1, None) == LINKING_FAILED


def test_bad_arguments(fft):
    plan, data = np.zeros(1, np.int32), Buffer(np.ones(8, np.complex64))
    assert fft.status("cufftPlan1d", plan, 0, C2C, 1) == INVALID_SIZE
    assert fft.status("cufftPlan1d", plan, 8, 0, 1) == INVALID_TYPE
    assert fft.status("cufftPlan3d", plan, 1 << 30, 1 << 30, 1 << 30, C2C) == ALLOCATION_FAILED
    assert fft.status("cufftPlan1d", None, 8, C2C, 1) == INVALID_VALUE
    fft("cufftPlan1d", plan, 8, C2C, 1)
    assert fft.status("cufftExecC2C", plan[0], data, data, 0) == INVALID_VALUE
    assert fft.status("cufftExecC2C", plan[0], None, data, 1) == INVALID_VALUE
    assert fft.status("cufftExecZ2Z", plan[0], data, data, 1) == INVALID_TYPE
    fft("cufftDestroy", plan[0])
    assert fft.status("cufftExecC2C", plan[0], data, data, 1) == INVALID_PLAN
    assert (data.read() == 1).all()
