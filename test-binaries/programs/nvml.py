"""What scripts ask of NVML through pynvml. It runs with two devices of 1 GiB, of which the first is hidden."""

import ctypes

import pynvml as nvml


def refused(status, call, *arguments):
    try:
        call(*arguments)
    except nvml.NVMLError as error:
        return error.value == status
    return False


assert refused(nvml.NVML_ERROR_UNINITIALIZED, nvml.nvmlDeviceGetCount)
nvml.nvmlInit()
assert nvml.nvmlDeviceGetCount() == 2
assert nvml.nvmlSystemGetCudaDriverVersion() >= 13000 and float(nvml.nvmlSystemGetDriverVersion()) > 580
device = nvml.nvmlDeviceGetHandleByIndex(1)
assert "Softwarp" in nvml.nvmlDeviceGetName(device)
assert nvml.nvmlDeviceGetCudaComputeCapability(device) == (8, 0)
assert nvml.nvmlDeviceGetIndex(nvml.nvmlDeviceGetHandleByUUID(nvml.nvmlDeviceGetUUID(device))) == 1
assert nvml.nvmlDeviceGetComputeRunningProcesses(device) == []
assert refused(nvml.NVML_ERROR_NOT_SUPPORTED, nvml.nvmlDeviceGetTemperature, device, nvml.NVML_TEMPERATURE_GPU)
assert refused(nvml.NVML_ERROR_NOT_SUPPORTED, nvml.nvmlDeviceGetUtilizationRates, device)
assert refused(nvml.NVML_ERROR_INVALID_ARGUMENT, nvml.nvmlDeviceGetHandleByIndex, 2)

runtime, bus = ctypes.CDLL("libcudart.so.13"), ctypes.create_string_buffer(32)
assert runtime.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(5 << 20)) == 0
assert runtime.cudaDeviceGetPCIBusId(bus, 32, 0) == 0
assert nvml.nvmlDeviceGetPciInfo(device).busId.endswith(bus.value.decode())
assert nvml.nvmlDeviceGetIndex(nvml.nvmlDeviceGetHandleByPciBusId(bus.value)) == 1
for version in (None, nvml.nvmlMemory_v2):
    memory = nvml.nvmlDeviceGetMemoryInfo(device, version)
    assert (memory.total, memory.used, memory.free) == (1 << 30, 5 << 20, 1019 << 20)
nvml.nvmlShutdown()
