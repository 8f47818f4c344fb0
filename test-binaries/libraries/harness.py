"""Calls the libraries through their C interface, with operands in device memory."""

import ctypes
from functools import cache

import numpy as np

random = np.random.default_rng(7)
called = set()
TYPES = {"S": np.float32, "D": np.float64, "C": np.complex64, "Z": np.complex128}


def bfloat16_bits(values):
    return (np.asarray(values, np.float32).view(np.uint32) >> 16).astype(np.uint16)


class Library:
    """Integers go in whole registers or stack slots, so one call suits 32-bit and 64-bit parameters."""

    def __init__(self, soname):
        self.library = ctypes.CDLL(soname)

    def status(self, symbol, *arguments):
        called.add(symbol)
        flat = [part for argument in arguments for part in getattr(argument, "arguments", [argument])]
        numbers = [part.ctypes.data if isinstance(part, np.ndarray) else int(part or 0) for part in flat]
        return self.library[symbol](*map(ctypes.c_int64, numbers))

    def __call__(self, symbol, *arguments):
        assert self.status(symbol, *arguments) == 0, symbol

    def output(self, symbol, *arguments, before=(), dtype=np.uint64):
        """The value that a function stores through the pointer between `before` and `arguments`."""
        value = np.zeros(1, dtype)
        self(symbol, *before, value, *arguments)
        return value.item()


@cache
def driver():
    library = Library("libcuda.so.1")
    library("cuInit", 0)
    library("cuCtxSetCurrent", library.output("cuDevicePrimaryCtxRetain", 0))
    return library


class Buffer:
    def __init__(self, values):
        self.initial = np.ascontiguousarray(values)
        self.address = driver().output("cuMemAlloc_v2", max(self.initial.nbytes, 1))
        self.arguments = [self.address]
        driver()("cuMemcpyHtoD_v2", self.address, self.initial, self.initial.nbytes)

    def __del__(self):
        driver().status("cuMemFree_v2", self.address)

    def read(self):
        values = np.empty_like(self.initial)
        driver()("cuMemcpyDtoH_v2", values, self.address, values.nbytes)
        return values


def sample(dtype, *shape):
    """Multiples of 1/8, which every type holds exactly; whole numbers for integer types."""
    values = random.integers(-8, 9, shape) / (1 if np.issubdtype(dtype, np.integer) else 8)
    if np.issubdtype(dtype, np.complexfloating):
        values = values + 1j * random.integers(-8, 9, shape) / 8
    return np.asarray(values).astype(dtype)


def assert_close(actual, expected, units=200):
    """Within `units` roundings of the largest expected value, with NaNs in the same places."""
    precision = np.finfo(actual.dtype).eps if np.issubdtype(actual.dtype, np.inexact) else 0
    units = 1 if actual.dtype == np.float16 else units
    largest = np.abs(np.nan_to_num(np.asarray(expected, np.complex128))).max(initial=0)
    wide = actual.astype(np.complex128)
    np.testing.assert_allclose(wide, expected, rtol=0, atol=float(units * precision) * largest, equal_nan=True)


class Operand(Buffer):
    """An array whose elements lie at `places`. NaN fills the gaps, and so stands for an element whose place is -1."""

    def __init__(self, values, places, *arguments):
        self.places, self.stored = places, places >= 0
        super().__init__(self.lay_out(values, values.dtype))
        self.arguments += arguments

    def lay_out(self, values, dtype):
        memory = np.full(self.places.max(initial=0) + 4, np.nan if np.issubdtype(dtype, np.inexact) else 99, dtype)
        memory[self.places[self.stored]] = values[self.stored]
        return memory

    def values(self):
        return np.where(self.stored, self.read()[self.places], 0)

    def expect(self, values, units=200):
        """Also checks that nothing else was written."""
        wide = np.complex128 if np.issubdtype(self.initial.dtype, np.inexact) else np.int64
        assert_close(self.read(), self.lay_out(np.asarray(values), wide), units)


def vector(values, step):
    places = np.arange(len(values)) * abs(step)
    return Operand(values, places if step > 0 else places[::-1], step)


def matrix(values, stored=True, padding=3):
    rows, columns = np.indices(values.shape)
    leading = len(values) + padding
    return Operand(values, np.where(stored, rows + columns * leading, -1), leading)


def band_mask(shape, below, above):
    rows, columns = np.indices(shape)
    return (rows - columns <= below) & (columns - rows <= above)


def banded(values, below, above, stored=True):
    rows, columns = np.indices(values.shape)
    leading, stored = below + above + 2, stored & band_mask(values.shape, below, above)
    return Operand(values, np.where(stored, above + rows - columns + columns * leading, -1), leading)


def packed(values, triangle, stored=True):
    places = np.cumsum(triangle.T).reshape(triangle.shape).T - 1
    return Operand(values, np.where(triangle & stored, places, -1))


def strided(members, padding=3):
    """A batch of matrices at equal distances."""
    member, rows, columns = np.indices(members.shape)
    leading = members.shape[1] + padding
    distance = leading * members.shape[2] + 8
    return Operand(members, member * distance + rows + columns * leading, leading, distance)


def listed(members, padding=3):
    """A batch of matrices with an array of their addresses."""
    batch = strided(members, padding)
    address, leading, distance = batch.arguments
    batch.addresses = Buffer(address + np.arange(len(members), dtype=np.uint64) * (distance * members.itemsize))
    batch.arguments = [batch.addresses.address, leading]
    return batch


def typed(operand, code):
    """The same operand for an `Ex` function, which takes a type after each pointer."""
    operand.arguments.insert(1, code)
    return operand
