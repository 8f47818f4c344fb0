"""What all of cuBLAS's routines share: errors, streams, graphs and symbols. It runs last."""

import ctypes
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import Buffer, Library, called, driver, matrix, vector
from matrices import N

NOT_INITIALIZED, INVALID_VALUE, NOT_SUPPORTED = 1, 7, 15
HERE = Path(__file__).parent


def test_bad_arguments_leave_the_result_alone(single):
    values, one = single.sample(4, 4), single.scalar(1)
    a, x = matrix(values), vector(values[0], 1)
    for name, arguments in [
        ("?gemm", [3, N, 4, 4, 4, one, a, a, one, a]),
        ("?gemm", [N, N, -1, 4, 4, one, a, a, one, a]),
        ("?gemm", [N, N, 4, 4, 4, one, a.address, 3, a, one, a]),
        ("?gemm", [N, N, 4, 4, 4, None, a, a, one, a]),
        ("?gemmBatched", [N, N, 4, 4, 4, one, a, a, one, a, -1]),
        ("?gemv", [N, 4, 4, one, a, x.address, 0, one, x]),
        ("?gbmv", [N, 4, 4, 4, 3, one, a, x, one, x]),
        ("?trsm", [0, 2, N, 0, 4, 4, one, a, a]),
        ("?geam", [1, N, 4, 4, one, a, one, a, a]),
        ("?dot", [4, x, x, None]),
        ("SetPointerMode", [2]),
    ]:
        assert single.status(name, *arguments) == INVALID_VALUE, name
    assert (
        single.status("GemmEx", N, N, 4, 4, 4, one, *[a.address, 0, 7] * 2, one, a.address, 1, 7, 68, -1)
        == NOT_SUPPORTED
    )
    assert single.library.status("cublasSscal_v2", 12345, 4, one, x) == NOT_INITIALIZED
    a.expect(values)
    x.expect(values[0])


@pytest.mark.parametrize(("operand", "status"), [("np.ones(4, 'f')", 700), ("data.address + 1", 716)])
def test_a_bad_pointer_faults_as_a_kernel_would(operand, status):
    program = f"""
from harness import *
data, blas = Buffer(np.ones(8, 'f')), Library('libcublas.so.13')
blas('cublasScopy_v2', blas.output('cublasCreate_v2'), 4, data, 1, {operand}, 1)
print(driver().status('cuCtxSynchronize'))
"""
    outcome = subprocess.run([sys.executable, "-c", program], cwd=HERE, capture_output=True, text=True, check=True)
    assert int(outcome.stdout) == status
    assert outcome.stderr.startswith("softwarp: cublasScopy_v2: an operand")


def test_captured_work_runs_at_each_launch(single):
    cuda, x = driver(), vector(np.ones(3, np.float32), 1)
    stream, three = cuda.output("cuStreamCreate", 0), single.scalar(3)
    single("SetStream", stream)
    assert single.library.output("cublasGetStream_v2", before=[single.handle]) == stream
    cuda("cuStreamBeginCapture_v2", stream, 0)
    single("?scal", 3, three, x)
    graph = cuda.output("cuStreamEndCapture", before=[stream])
    x.expect(np.ones(3))
    executable = cuda.output("cuGraphInstantiateWithFlags", graph, 0)
    cuda("cuGraphDestroy", graph)
    for _ in range(2):
        cuda("cuGraphLaunch", executable, stream)
    x.expect(np.full(3, 9))


def test_a_thread_with_no_context_can_use_a_handle(single):
    x, three = vector(np.ones(3, np.float32), 1), single.scalar(3)
    with ThreadPoolExecutor() as pool:
        pool.submit(single, "?scal", 3, three, x).result()
    x.expect(np.full(3, 3))


def test_settings_read_back(single):
    names = [
        "PointerMode",
        "MathMode",
        "AtomicsMode",
        "SmCountTarget",
        "EmulationStrategy",
        "EmulationSpecialValuesSupport",
    ]
    for name in names + [
        "FixedPointEmulation" + end for end in ("MantissaControl", "MaxMantissaBitCount", "MantissaBitOffset")
    ]:
        single("Set" + name, 1)
        assert single.library.output(single.symbol("Get" + name), before=[single.handle]) == 1
    single("SetEnvironmentMode", 1)
    single("SetWorkspace", Buffer(np.zeros(64)), 512)
    assert single.library.output("cublasGetVersion_v2", before=[single.handle]) // 10000 == (13 if single.wide else 12)


def test_copies(single):
    values = np.asfortranarray(single.sample(5, 4))
    for suffix, stream in ("", []), ("Async", [0]):
        a, x, back = matrix(values * 0), vector(values[0] * 0, 3), np.zeros_like(values)
        single.library(single.symbol("SetMatrix" + suffix), 5, 4, 4, values, 5, a, *stream)
        single.library(single.symbol("SetVector" + suffix), 4, 4, values, 5, x, *stream)
        a.expect(values)
        x.expect(values[0])
        single.library(single.symbol("GetMatrix" + suffix), 5, 4, 4, a, back, 5, *stream)
        single.library(single.symbol("GetVector" + suffix), 4, 4, x, back, 1, *stream)
        driver()("cuCtxSynchronize")
        assert (back[:, 1:] == values[:, 1:]).all()
        assert (back[:4, 0] == values[0]).all()


@pytest.mark.parametrize(
    ("stem", "versions", "symbol"),
    [
        ("cublas", [12, 13], "cublasSgemm_v2"),
        ("cublasLt", [12, 13], "cublasLtMatmul"),
        ("cufft", [11, 12], "cufftPlan1d"),
        ("curand", [10], "curandGenerate"),
    ],
)
def test_symbols_have_the_sonames_version(stem, versions, symbol):
    for soname in (f"lib{stem}.so.{version}" for version in versions):
        handle = ctypes.c_void_p(Library(soname).library._handle)
        assert ctypes.CDLL(None).dlvsym(handle, symbol.encode(), soname.encode())


def test_every_routine_was_checked():
    lists = "".join(path.read_text() for path in HERE.parents[1].glob("cublas-shim/src/generated/*_exports.rs"))
    assert sorted(set(re.findall(r"(cublas\w+)\(.* = (?:api::|\|handle)", lists)) - called) == []
