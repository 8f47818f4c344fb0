import numpy as np
import pytest
from harness import TYPES, Buffer, Library, driver, sample

SUFFIXES = ("_v2", "")


class Blas:
    """A handle. The `wide` one calls the `_64` functions of version 13, and keeps its scalars on the device."""

    def __init__(self, letter, wide):
        driver()
        self.letter, self.wide, self.dtype = letter, wide, TYPES[letter]
        self.is_complex, self.real = letter in "CZ", np.finfo(self.dtype).dtype.type
        self.library = Library(f"libcublas.so.{13 if wide else 12}")
        self.handle = self.library.output("cublasCreate_v2")
        self("SetPointerMode", wide)

    def symbol(self, name):
        """`?` stands for the type's letter."""
        stem = "cublas" + name.replace("?", self.letter)
        symbols = [stem + suffix + width for width in ["_64"] * self.wide + [""] for suffix in SUFFIXES]
        return next(symbol for symbol in symbols if hasattr(self.library.library, symbol))

    def status(self, name, *arguments):
        return self.library.status(self.symbol(name), self.handle, *arguments)

    def __call__(self, name, *arguments):
        assert self.status(name, *arguments) == 0, name

    def scalar(self, value, dtype=None):
        values = np.array(value, dtype or self.dtype, ndmin=1)
        return Buffer(values) if self.wide else values

    def read(self, scalar):
        return scalar.read() if self.wide else scalar

    def sample(self, *shape):
        return sample(self.dtype, *shape)

    def factors(self):
        """An alpha and a beta."""
        return (0.5 - 0.75j, -1.25 + 0.5j) if self.is_complex else (0.5, -1.25)


def open_handle(letter, wide):
    handle = Blas(letter, wide)
    yield handle
    handle("Destroy")


@pytest.fixture(params=[False, True], ids=["32", "64"])
def wide(request):
    return request.param


@pytest.fixture(params=TYPES)
def blas(request, wide):
    yield from open_handle(request.param, wide)


@pytest.fixture
def single(wide):
    yield from open_handle("S", wide)
