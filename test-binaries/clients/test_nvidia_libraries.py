"""NVIDIA's own cuRAND, cuSPARSE and cuSOLVER on our driver and cuBLAS, called through CuPy."""

import ctypes

import cupy
import cupyx.scipy.sparse
import numpy as np
import pytest
import scipy.sparse
from cuda.pathfinder import load_nvidia_dynamic_lib

GENERATORS = {"XORWOW": 101, "MRG32K3A": 121, "MTGP32": 141, "MT19937": 142, "PHILOX": 161, "SOBOL32": 201}
random = np.random.default_rng(5)


def assert_close(actual, expected):
    precision = np.finfo(actual.dtype).eps
    np.testing.assert_allclose(cupy.asnumpy(actual), expected, atol=float(2000 * precision * abs(expected).max()))


@pytest.mark.parametrize("kind", GENERATORS)
def test_curand_gives_its_host_generators_numbers(kind):
    curand = ctypes.CDLL(load_nvidia_dynamic_lib("curand").abs_path)
    device, host = ctypes.c_void_p(), ctypes.c_void_p()
    assert curand.curandCreateGenerator(ctypes.byref(device), GENERATORS[kind]) == 0
    assert curand.curandCreateGeneratorHost(ctypes.byref(host), GENERATORS[kind]) == 0
    for function, dtype, parameters in [("", "u4", []), ("Uniform", "f4", []), ("NormalDouble", "f8", [1, 2])]:
        actual, expected = cupy.zeros(10_000, dtype), np.zeros(10_000, dtype)
        for generator, address in (device, actual.data.ptr), (host, expected.ctypes.data):
            arguments = [ctypes.c_void_p(address), ctypes.c_size_t(len(expected)), *map(ctypes.c_double, parameters)]
            assert curand["curandGenerate" + function](generator, *arguments) == 0
        np.testing.assert_allclose(actual.get(), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "operation",
    [
        lambda a, x: a @ x[:, 0],
        lambda a, x: a.T @ x[:, 0],
        lambda a, x: a @ x,
        lambda a, x: a.tocoo() @ x[:, 0],
        lambda a, x: (a @ a).toarray(),
        lambda a, x: (a + a.T).tocsc().toarray(),
    ],
    ids=["vector", "transposed", "dense", "coordinates", "sparse", "sum"],
)
def test_cusparse_agrees_with_scipy(operation, dtype):
    a, x = scipy.sparse.random(300, 300, 0.03, "csr", dtype, rng=random), random.random((300, 7)).astype(dtype)
    assert_close(operation(cupyx.scipy.sparse.csr_matrix(a), cupy.asarray(x)), operation(a, x))


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize("size", [20, 150])
@pytest.mark.parametrize(
    "operation",
    [
        lambda xp, a: xp.linalg.solve(a, a[::-1]),
        lambda xp, a: xp.linalg.inv(a),
        lambda xp, a: xp.linalg.cholesky(a @ a.conj().T),
        lambda xp, a: xp.matmul(*xp.linalg.qr(a)),
        lambda xp, a: xp.linalg.eigvalsh(a + a.conj().T),
        lambda xp, a: xp.linalg.svd(a, compute_uv=False),
    ],
    ids=["solve", "inverse", "cholesky", "qr", "eigenvalues", "svd"],
)
def test_cusolver_agrees_with_numpy(operation, size, dtype):
    a = random.standard_normal((size, size)) + 1j * random.standard_normal((size, size)) + 4 * size**0.5 * np.eye(size)
    a = (a if dtype == "c16" else a.real).astype(dtype)
    assert_close(operation(cupy, cupy.asarray(a)), operation(np, a))
