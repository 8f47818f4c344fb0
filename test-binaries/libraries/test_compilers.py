"""Cubins from NVRTC and nvJitLink run, when their functions are found as Python's bindings find them."""

import ctypes
import os
from pathlib import Path

import numpy as np
import pytest
from harness import Buffer, Library, driver

SOURCE = 'extern "C" __global__ void square(int *x) { x[threadIdx.x] *= x[threadIdx.x]; }'
GRID_SOURCE = """
extern "C" __global__ void rotate(int *x) {
    for (int turn = 0; turn < 3; turn++) {
        int next = x[(blockIdx.x * 40 + threadIdx.x + 40) % 320];
        cudaCGSynchronize(cudaCGGetIntrinsicHandle(cudaCGScopeGrid), 0);
        x[blockIdx.x * 40 + threadIdx.x] = next;
        cudaCGSynchronize(cudaCGGetIntrinsicHandle(cudaCGScopeGrid), 0);
    }
}"""
PTX_INPUT = 2


def text(string):
    return np.frombuffer(string.encode() + b"\0", np.uint8)


class Compiler(Library):
    """Prefers the global scope to the library, which it opens privately."""

    def __init__(self, name, options):
        driver()
        self.own, self.library = ctypes.CDLL(Path(os.environ["COMPILERS"]) / name), self
        self.texts = [text(option) for option in options]
        self.options = len(options), np.array([option.ctypes.data for option in self.texts])

    def __getitem__(self, symbol):
        return getattr(ctypes.CDLL(None), symbol, None) or self.own[symbol]

    def result(self, getter, handle):
        data = np.zeros(self.output(getter + "Size", before=[handle]), np.uint8)
        self(getter, handle, data)
        return data


def compile_source(options, form, source=SOURCE):
    nvrtc = Compiler("libnvrtc.so.13", options)
    program = nvrtc.output("nvrtcCreateProgram", text(source), None, 0, None, None)
    nvrtc("nvrtcCompileProgram", program, *nvrtc.options)
    return nvrtc.result("nvrtcGet" + form, program)


def assert_runs(cubin):
    assert bytes(cubin[:4]) == b"\x7fELF"
    cuda, data = driver(), Buffer(np.arange(4, dtype=np.int32))
    function = cuda.output("cuModuleGetFunction", cuda.output("cuModuleLoadData", cubin), text("square"))
    address = np.array([data.address])
    cuda("cuLaunchKernel", function, 1, 1, 1, 4, 1, 1, 0, None, np.array([address.ctypes.data]), None)
    assert list(data.read()) == [0, 1, 4, 9]


@pytest.mark.parametrize("options", [[], ["-lineinfo"], ["--device-debug"]])
def test_nvrtc(options):
    assert_runs(compile_source(["-arch=sm_80", *options], "CUBIN"))


def test_nvjitlink():
    ptx, linker = compile_source(["-arch=compute_80"], "PTX"), Compiler("libnvJitLink.so.13", ["-arch=sm_80"])
    link = linker.output("nvJitLinkCreate", *linker.options)
    linker("nvJitLinkAddData", link, PTX_INPUT, ptx, len(ptx), text("square"))
    linker("nvJitLinkComplete", link)
    assert_runs(linker.result("nvJitLinkGetLinkedCubin", link))


def test_the_device_runtimes_grid_barrier_is_provided():
    cuda, data = driver(), Buffer(np.arange(320, dtype=np.int32))
    module = cuda.output("cuModuleLoadData", compile_source(["-arch=compute_80", "-rdc=true"], "PTX", GRID_SOURCE))
    function, address = cuda.output("cuModuleGetFunction", module, text("rotate")), np.array([data.address])
    cuda("cuLaunchCooperativeKernel", function, 8, 1, 1, 40, 1, 1, 0, None, np.array([address.ctypes.data]))
    assert list(data.read()) == list(np.roll(data.initial, -120))
