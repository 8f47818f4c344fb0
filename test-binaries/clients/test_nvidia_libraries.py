"""NVIDIA's own cuRAND, cuSPARSE and cuSOLVER on our driver and cuBLAS, called through CuPy."""

import ctypes
import os
from pathlib import Path

import cupy
import cupyx.scipy.sparse
import numpy as np
import pytest
import scipy.sparse

GENERATORS = {"XORWOW": 101, "MRG32K3A": 121, "MTGP32": 141, "MT19937": 142, "PHILOX": 161, "SOBOL32": 201}
CALLS = [
    ("", "u4", []),
    ("Uniform", "f4", []),
    ("Normal", "f4", [ctypes.c_float(1), ctypes.c_float(2)]),
    ("NormalDouble", "f8", [ctypes.c_double(1), ctypes.c_double(2)]),
    ("Poisson", "u4", [ctypes.c_double(40)]),
]
random = np.random.default_rng(5)


def assert_close(actual, expected):
    precision = np.finfo(actual.dtype).eps
    np.testing.assert_allclose(cupy.asnumpy(actual), expected, atol=float(2000 * precision * abs(expected).max()))


@pytest.mark.parametrize("kind", GENERATORS)
def test_curand_gives_the_numbers_of_nvidias_kernels(kind):
    """The release in this environment, from which ours borrows, has too little PTX to be the reference."""
    older = Path(os.environ["SOFTWARP_TOOLCHAIN"]) / "curand/nvidia/cu13/lib/libcurand.so.10"

    def numbers(curand):
        generator = ctypes.c_void_p()
        assert curand.curandCreateGenerator(ctypes.byref(generator), GENERATORS[kind]) == 0
        for function, dtype, parameters in CALLS:
            values = cupy.zeros(10_000, dtype)
            arguments = [ctypes.c_void_p(values.data.ptr), ctypes.c_size_t(len(values)), *parameters]
            assert curand["curandGenerate" + function](generator, *arguments) == 0
            yield values.get()

    ours = list(numbers(ctypes.CDLL("libcurand.so.10")))
    for actual, expected in zip(ours, numbers(ctypes.CDLL(older)), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)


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
