"""PyCUDA, which has nvcc build cubins, against NumPy."""

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import cumath, curandom, driver, gpuarray
from pycuda.compiler import SourceModule
from pycuda.scan import InclusiveScanKernel

X = np.random.default_rng(2).standard_normal(10_001).astype("f4")


def test_a_source_module_runs():
    source = "__global__ void scale(float *x, float y) { x[blockIdx.x * blockDim.x + threadIdx.x] *= y; }"
    x = X[:256].copy()
    SourceModule(source).get_function("scale")(driver.InOut(x), np.float32(3), block=(128, 1, 1), grid=(2, 1))
    np.testing.assert_array_equal(x, X[:256] * 3)


def test_arrays_agree_with_numpy():
    x = gpuarray.to_gpu(X)
    np.testing.assert_allclose((cumath.exp(x) * x + 2).get(), np.exp(X) * X + 2, 1e-5)
    np.testing.assert_allclose([gpuarray.dot(x, x).get(), gpuarray.max(x).get()], [X @ X, X.max()], 1e-5)
    whole = (X * 9).astype("i4")
    np.testing.assert_array_equal(InclusiveScanKernel(np.int32, "a+b")(gpuarray.to_gpu(whole)).get(), whole.cumsum())


def test_random_numbers_have_their_distribution():
    values = curandom.XORWOWRandomNumberGenerator().gen_normal(100_000, np.float32).get()
    assert abs(values.mean()) < 0.02
    assert abs(values.std() - 1) < 0.02
