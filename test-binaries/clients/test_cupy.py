"""CuPy against NumPy."""

import cupy
import numpy as np
import pytest

# It warns where it falls back on other code.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

random = np.random.default_rng(3)
A, B = random.standard_normal((2, 67, 45))
INDICES = random.integers(0, 67, 200)

EXPRESSIONS = {
    "elementwise": lambda xp, a, b: xp.where(a > b, xp.sin(a) * xp.exp(b), xp.sqrt(abs(a)) + b**2),
    "integers": lambda xp, a, b: (a * 100).astype("i8") // 7 % 5 ^ (b > 0),
    "complex": lambda xp, a, b: xp.exp(a + 1j * b).conj() / (2 + 1j * a),
    "halves": lambda xp, a, b: a.astype("f2") * b.astype("f2"),
    "sum": lambda xp, a, b: a.sum() + a.sum(0) + b.mean(1)[:, None],
    "extremes": lambda xp, a, b: a.max(0) + b.min() + a.argmax() + b.argmin(0),
    "deviation": lambda xp, a, b: a.std(1),
    "gather": lambda xp, a, b: a[xp.asarray(INDICES), ::-2],
    "mask": lambda xp, a, b: a[b > 0],
    "join": lambda xp, a, b: xp.concatenate([a.T, xp.roll(b, 3).T, xp.tril(a).T]),
    "sort": lambda xp, a, b: xp.sort(xp.tile(a.ravel(), 20)),
    "sort_rows": lambda xp, a, b: xp.sort(a, 1) + xp.argsort(b, 0),
    "unique": lambda xp, a, b: xp.unique((a * 9).astype("i4")),
    "scan": lambda xp, a, b: xp.cumsum(xp.tile(a.ravel(), 20))[-45:] + xp.cumprod(1 + b / 9, 0),
    "histogram": lambda xp, a, b: xp.histogram(a, 12)[0] + xp.bincount((abs(b) * 9).astype("i4").ravel())[:12],
    "matmul": lambda xp, a, b: a @ b.T,
    "batched_matmul": lambda xp, a, b: a.reshape(67, 5, 9) @ b.reshape(67, 9, 5),
    "einsum": lambda xp, a, b: xp.einsum("ij,kj->ik", a, b) + xp.dot(a[0], b[1]),
    "fft": lambda xp, a, b: xp.fft.ifft(xp.fft.fft2(a + 1j * b), axis=0),
    "real_fft": lambda xp, a, b: xp.fft.irfftn(xp.fft.rfftn(a) * xp.fft.rfft(b), a.shape, (0, 1)),
    "solve": lambda xp, a, b: xp.linalg.solve(a @ a.T + 50 * xp.eye(67, dtype=a.dtype), b),
}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_agrees_with_numpy(name, dtype):
    a, b = A.astype(dtype), B.astype(dtype)
    actual, expected = EXPRESSIONS[name](cupy, cupy.asarray(a), cupy.asarray(b)).get(), EXPRESSIONS[name](np, a, b)
    np.testing.assert_allclose(actual, expected, atol=float(abs(expected).max()) * (1e-4 if dtype == "f4" else 1e-11))


def test_random_numbers_have_their_distribution():
    for generator in cupy.random.RandomState(1), cupy.random.default_rng(1):
        values = generator.standard_normal(100_000).get()
        assert abs(values.mean()) < 0.02
        assert abs(values.std() - 1) < 0.02
    assert sorted(cupy.random.permutation(1000).get()) == list(range(1000))


def test_raw_kernel_in_a_stream_and_a_graph():
    source = 'extern "C" __global__ void add(float *x, float y) { x[blockIdx.x * blockDim.x + threadIdx.x] += y; }'
    add, x = cupy.RawKernel(source, "add"), cupy.arange(256, dtype="f4")
    with cupy.cuda.Stream() as stream:
        add((2,), (128,), (x, np.float32(1)))
        stream.begin_capture()
        add((2,), (128,), (x, np.float32(10)))
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        np.testing.assert_array_equal(x.get(), np.arange(256) + 21)
