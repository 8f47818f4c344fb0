"""The routines of `cublas.h` and cuBLASXt do exactly what their twins in `cublas_v2.h` do."""

import ctypes

import numpy as np
import pytest
from conftest import open_handle
from harness import TYPES, Buffer, assert_close, called, driver, sample
from matrices import LEFT, RIGHT, UPPER, mirrored, triangle

# Capitals are modes, and digits sizes. `s` is a scalar and `r` a real one, `m` a matrix, `v` a vector, `p` a packed
# matrix, `a` and `b` short arrays on the host, of the type and of its real part, and `=` comes before the result.
MODES = {"N": 0, "T": 1, "U": 1, "L": 0, "R": 1}
LEVEL_3 = {
    "gemm": "TN345smmsm",
    "syrk": "UT34smsm",
    "syr2k": "LN34smmsm",
    "symm": "RL34smmsm",
    "trsm": "LUTU34smm",
    "trmm": "RLNN34smm",
}
COMPLEX_LEVEL_3 = {"herk": "UN34rmrm", "her2k": "LN34smmrm", "hemm": "RU34smmsm"}
ANY_TYPE = {
    **{"scal": "5sv", "axpy": "5svv", "copy": "5vv", "swap": "5vv", "rot": "5vvrs"},
    **{"gemv": "T34smvsv", "gbmv": "N4512smvsv"},
    **{f"tr{end}": "UTN4mv" for end in ("mv", "sv")},
    **{f"tb{end}": "LNU41mv" for end in ("mv", "sv")},
    **{f"tp{end}": "UNN4pv" for end in ("mv", "sv")},
}
REAL = {
    **{"dot": "5vv=s", "rotg": "aaba", "rotm": "5vva", "rotmg": "aaaaa", "ger": "34svvm"},
    **{"symv": "U4smvsv", "sbmv": "L41smvsv", "spmv": "U4spvsv"},
    **{"syr": "U4svm", "spr": "L4svp", "syr2": "U4svvm", "spr2": "L4svvp"},
}
COMPLEX = {
    **{"dotu": "5vv=s", "dotc": "5vv=s", "rotg": "asba", "geru": "34svvm", "gerc": "34svvm"},
    **{"hemv": "U4smvsv", "hbmv": "L41smvsv", "hpmv": "U4spvsv"},
    **{"her": "U4rvm", "hpr": "L4rvp", "her2": "U4svvm", "hpr2": "L4svvp"},
}


@pytest.fixture(params=TYPES)
def blas(request):
    yield from open_handle(request.param, False)


def by_value(dtype):
    part = np.ctypeslib.as_ctypes_type(np.zeros(1, dtype).real.dtype)
    if np.dtype(dtype).kind != "c":
        return part
    return type("Complex", (ctypes.Structure,), {"_fields_": [("re", part), ("im", part)]})


class Arguments:
    """One call's, for any of the interfaces. They start with the same values for each."""

    def __init__(self, blas, form, interface):
        random, self.values, self.arrays, self.result = np.random.default_rng(1), [], [], None
        types = {"r": blas.real, "b": blas.real, "i": np.int32}
        form, _, result = form.partition("=")
        for code in form:
            numbers = random.uniform(0.5, 1, 64) + 1j * random.uniform(0.5, 1, 64)
            dtype = types.get(code, blas.dtype)
            numbers = (numbers if np.dtype(dtype).kind == "c" else numbers.real).astype(dtype)
            if code in MODES:
                self.values.append(
                    ord(code.lower() if blas.is_complex else code) if interface == "old" else MODES[code]
                )
            elif code.isdigit():
                self.values.append(int(code))
            elif code in "sr" and interface == "old":
                self.values.append(by_value(dtype).from_buffer(numbers))
            elif code in "sr":
                self.values.append(numbers)
            else:
                self.arrays.append(numbers if code in "ab" or interface == "xt" else Buffer(numbers))
                self.values += [self.arrays[-1], *{"m": [7], "v": [2]}.get(code, [])]
        if result:
            self.result = np.zeros(1, types.get(result, blas.dtype))

    def outcome(self):
        arrays = [array.read() if isinstance(array, Buffer) else array for array in self.arrays]
        return [array.tobytes() for array in [*arrays, self.result] if array is not None]


def expected(blas, name, form):
    arguments = Arguments(blas, form, "v2")
    before, rest = arguments.outcome(), arguments.values[-2:] if "trmm" in name else []
    blas(name, *arguments.values, *rest, *[arguments.result] * ("=" in form))
    assert arguments.outcome() != before, name
    return arguments.outcome()


def call_old(blas, symbol, *values, result=None):
    function = blas.library.library[symbol]
    function.restype = ctypes.c_int if result is None else by_value(result.dtype)
    called.add(symbol)
    values = [
        value.ctypes.data if isinstance(value, np.ndarray) else getattr(value, "address", value) for value in values
    ]
    returned = function(*(ctypes.c_int64(value) if isinstance(value, int) else value for value in values))
    if result is not None:
        result[:] = np.frombuffer(returned, result.dtype) if result.dtype.kind == "c" else returned


def test_old_routines(blas):
    letter, real = blas.letter.lower(), "D" if blas.real == np.float64 else "S"
    typed = ANY_TYPE | LEVEL_3 | (COMPLEX | COMPLEX_LEVEL_3 if blas.is_complex else REAL)
    routines = {blas.letter + name: form for name, form in typed.items()}
    routines |= {f"I{letter}{name}": "5v=i" for name in ("amax", "amin")}
    routines |= {real + letter * blas.is_complex + name: "5v=r" for name in ("nrm2", "asum")}
    if blas.is_complex:
        routines |= {blas.letter + real.lower() + name: form for name, form in [("scal", "5rv"), ("rot", "5vvrr")]}
    blas.library("cublasInit")
    for name, form in routines.items():
        arguments = Arguments(blas, form, "old")
        call_old(blas, "cublas" + name, *arguments.values, result=arguments.result)
        assert blas.library.status("cublasGetError") == 0, name
        assert arguments.outcome() == expected(blas, name, form), name
    blas.library("cublasShutdown")


def test_old_errors_wait_until_they_are_read(single):
    library, address = single.library, single.library.output("cublasAlloc", before=[4, 4])
    library("cublasSetKernelStream", 0)
    call_old(single, "cublasStrmv", *b"XNN", 2, address, 2, address, 1)
    call_old(single, "cublasScopy", 1, address, 1, address + 4, 1)
    assert [library.status("cublasGetError") for _ in range(2)] == [7, 0]
    library("cublasFree", address)
    assert driver().status("cuMemFree_v2", address) != 0
    assert library.output("cublasGetVersion") == library.output("cublasGetVersion_v2", before=[single.handle])


@pytest.fixture
def xt(blas):
    handle = blas.library.output("cublasXtCreate")
    blas.library("cublasXtDeviceSelect", handle, 1, np.zeros(1, np.int32))
    yield handle
    blas.library("cublasXtDestroy", handle)


def test_xt_routines_take_host_memory(blas, xt):
    routines = LEVEL_3 | {"syrkx": "UT34smmsm"} | (COMPLEX_LEVEL_3 | {"herkx": "LN34smmrm"} if blas.is_complex else {})
    for name, form in routines.items():
        arguments = Arguments(blas, form, "xt")
        rest = arguments.values[-2:] if name == "trmm" else []
        blas.library(f"cublasXt{blas.letter}{name}", xt, *arguments.values, *rest)
        assert arguments.outcome() == expected(blas, "?" + name, form), name


@pytest.mark.parametrize("side", [LEFT, RIGHT])
def test_xt_packed_product(blas, xt, side):
    a, b, c = (np.asfortranarray(sample(blas.dtype, 5, 5)) for _ in range(3))
    mask, (alpha, beta) = triangle(UPPER, 5), blas.factors()
    whole = mirrored(a, mask, False)
    wanted = alpha * (whole @ b if side == LEFT else b @ whole) + beta * c
    scalars = blas.scalar(alpha), blas.scalar(beta)
    blas.library(f"cublasXt{blas.letter}spmm", xt, side, UPPER, 5, 5, scalars[0], a.T[mask.T], b, 5, scalars[1], c, 5)
    assert_close(c, wanted)


def test_xt_settings(blas, xt):
    library = blas.library
    for name, value in ("BlockDim", 256), ("PinningMemMode", 1):
        library("cublasXtSet" + name, xt, value)
        assert library.output("cublasXtGet" + name, before=[xt]) == value
    assert library.output("cublasXtMaxBoards") == library.output("cublasXtGetNumBoards", before=[1, np.zeros(1)]) == 1
    assert library.status("cublasXtDeviceSelect", xt, 1, np.ones(1, np.int32)) == 7
    library("cublasXtSetCpuRoutine", xt, 0, 0, 0)
    called.add("cublasXtSetCpuRatio")
    ratios = [ctypes.c_float(0.5), ctypes.c_float(2)]
    assert [library.library.cublasXtSetCpuRatio(ctypes.c_int64(xt), 0, 0, ratio) for ratio in ratios] == [0, 7]
