"""Our cuRAND against the generators that NVIDIA's has for the host."""

import ctypes
import os
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from harness import Buffer, Library, driver

OURS = {"default": 100, "xorwow": 101, "mrg32k3a": 121, "philox": 161}
BORROWED = {"mtgp32": 141, "sobol32": 201, "scrambled_sobol64": 204}
SEEDED, LEGACY = 102, 103
# The end of a function's name, the type of its numbers, and its parameters.
CALLS = [
    ("", "u4"),
    ("LongLong", "u8"),
    ("Uniform", "f4"),
    ("UniformDouble", "f8"),
    ("Normal", "f4", 1, 2),
    ("NormalDouble", "f8", -1, 0.5),
    ("LogNormal", "f4", 0.25, 0.5),
    ("LogNormalDouble", "f8", 0.25, 0.5),
    *(("Poisson", "u4", mean) for mean in (0, 0.01, 10, 777.7, 1999, 2000, 300_000, 400_001)),
]


@cache
def libraries():
    """Ours is opened first, since the two have one soname."""
    driver()
    return Library("libcurand.so.10"), Library(os.environ["NVIDIA_CURAND"])


class Generator:
    def __init__(self, library, kind, on_device):
        self.library, self.on_device = library, on_device
        self.handle = library.output("curandCreateGenerator" + ("" if on_device else "Host"), kind)

    def __del__(self):
        self.library("curandDestroyGenerator", self.handle)

    def set(self, name, value):
        return self.library.status("curandSet" + name, self.handle, value)

    def generate(self, count, name, dtype, *parameters):
        """The status, and the numbers with two more that must stay as they were."""
        values = np.full(count + 2, 77, dtype)
        buffer = Buffer(values) if self.on_device else None
        arguments = map(ctypes.c_uint64, [self.handle, buffer.address if buffer else values.ctypes.data, count])
        parameters = map(ctypes.c_float if dtype == "f4" else ctypes.c_double, parameters)
        status = self.library.library["curandGenerate" + name](*arguments, *parameters)
        return status, buffer.read() if buffer else values


class Pair:
    """Does everything to ours and to NVIDIA's, and compares the outcomes."""

    def __init__(self, kind, on_device=True):
        self.ours, self.theirs = Generator(libraries()[0], kind, on_device), Generator(libraries()[1], kind, False)

    def set(self, name, value):
        assert self.ours.set(name, value) == self.theirs.set(name, value), (name, value)

    def generate(self, *call):
        (status, actual), (wanted, expected) = self.ours.generate(*call), self.theirs.generate(*call)
        assert status == wanted, call
        if call[1] == "Poisson" and call[3] >= 2000:
            # A last bit of a normal number can round the other way.
            assert abs(actual.astype(int) - expected).max() <= 1 and np.mean(actual != expected) < 0.002, call
        else:
            tolerance = 100 * np.finfo(call[2]).eps if "Normal" in call[1] else 0
            np.testing.assert_allclose(actual, expected, tolerance, tolerance, err_msg=str(call))


@pytest.mark.parametrize("kind", OURS | BORROWED)
def test_calls_continue_one_sequence(kind):
    pair = Pair((OURS | BORROWED)[kind])
    for count in 0, 6, 3, 1022, 9000:
        for call in CALLS:
            pair.generate(count, *call)


@pytest.mark.parametrize("kind", ["xorwow", "mrg32k3a", "philox"])
@pytest.mark.parametrize("call", [CALLS[0], CALLS[3], CALLS[5], CALLS[-2]], ids=lambda call: call[0])
def test_threads_take_many_turns(kind, call):
    pair = Pair(OURS[kind], on_device=kind != "xorwow")
    pair.set("PseudoRandomGeneratorSeed", 0x0123_4567_89AB_CDEF)
    for count in 2, 270_002, 270_000:
        pair.generate(count, *call)
    pair.generate(270_000, *CALLS[2])


@pytest.mark.parametrize("kind", ["xorwow", "mrg32k3a", "philox", "mtgp32", "sobol32"])
def test_settings_take_effect_at_the_offset_reached(kind):
    pair = Pair((OURS | BORROWED)[kind])
    for setting in [
        ("GeneratorOrdering", LEGACY),
        ("PseudoRandomGeneratorSeed", 5),
        ("GeneratorOffset", 4099),
        ("PseudoRandomGeneratorSeed", 6),
        ("PseudoRandomGeneratorSeed", 6),
        ("QuasiRandomGeneratorDimensions", 0),
        ("QuasiRandomGeneratorDimensions", 3),
        ("GeneratorOffset", 2**31 + 5),
        ("GeneratorOrdering", SEEDED),
        ("GeneratorOrdering", 7),
    ]:
        pair.set(*setting)
        for call in CALLS[0], CALLS[4], CALLS[5]:
            pair.generate(4200, *call)
        pair.generate(4, *CALLS[2])


def test_tables_are_nvidias():
    for arguments in ("curandGetDirectionVectors32", 101), ("curandGetScrambleConstants64",):
        ours, theirs = (library.output(*arguments) for library in libraries())
        assert ours == theirs


def test_stale_handles_and_unknown_kinds_are_refused():
    ours, handle = libraries()[0], Generator(libraries()[0], 100, True).handle
    assert ours.status("curandGenerateSeeds", handle) == ours.status("curandDestroyDistribution", 8) == 101
    assert ours.status("curandCreateGenerator", np.zeros(1), 7) == 103


@pytest.mark.skipif(os.path.exists("/usr/local/cuda"), reason="NVIDIA's library is at hand")
def test_without_nvidias_library_only_what_needs_its_tables_fails():
    program = """
from ctypes import *
create = CDLL("libcurand.so.10").curandCreateGenerator
print(*(create(byref(c_void_p()), kind) for kind in (100, 201)))"""
    environment = {"LD_LIBRARY_PATH": os.environ["LD_LIBRARY_PATH"]}
    outcome = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=environment)
    assert outcome.stdout == "0 204\n"
    assert "need NVIDIA's own libcurand.so.10" in outcome.stderr
