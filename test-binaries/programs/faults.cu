// A kernel's fault gives CUDA's sticky error and one line that names it. The process lives, and host memory is intact.
#include "capture.h"

#include <cassert>
#include <sys/mman.h>

__device__ bool is_culprit() { return blockIdx.x == 2 && threadIdx.x == 37; }

// `launch` starts a kernel in which thread 37 of block 2 faults. Gives what was printed.
template <class Launch> std::string expect_fault(cudaError_t code, const char *kernel, Launch launch) {
    Array<u32> unrelated(1);
    cudaError_t statuses[5];
    std::string text = capture(STDERR_FILENO, [&] {
        void *pointer;
        u32 value;
        launch();
        statuses[0] = cudaDeviceSynchronize();
        statuses[1] = cudaGetLastError();
        statuses[2] = cudaMalloc(&pointer, 1);
        statuses[3] = cudaMemcpy(&value, unrelated, 4, cudaMemcpyDeviceToHost);
        statuses[4] = cudaDeviceSynchronize();
    });
    for (cudaError_t status : statuses) EXPECT_EQ(int(status), code);
    expect_one_message(text, {kernel, "block (2,0,0)", "thread (37,0,0)"});
    return text;
}

// The culprit uses `bad`, and all others their own elements of `good`.
template <class T> __global__ void write_through(T *good, T *bad) {
    *(is_culprit() ? bad : good + global_index()) = T();
}
template <class T> __global__ void read_through(T *good, T *bad) {
    good[global_index()] = *(is_culprit() ? bad : good + 256);
}
__global__ void add_through(u32 *good, u32 *bad) { atomicAdd(is_culprit() ? bad : good, 1); }

template <class T> void expect_bad_pointer(cudaError_t code, void (*kernel)(T *, T *), const void *bad) {
    Array<T> good(257);
    expect_fault(code, "_through", [&] { kernel<<<4, 64>>>(good, (T *)bad); });
}

CASE(null_write) { expect_bad_pointer(cudaErrorIllegalAddress, write_through<u32>, nullptr); }
CASE(null_read) { expect_bad_pointer(cudaErrorIllegalAddress, read_through<u8>, nullptr); }
CASE(null_atomic) { expect_bad_pointer(cudaErrorIllegalAddress, add_through, nullptr); }
CASE(wild_write) { expect_bad_pointer(cudaErrorIllegalAddress, write_through<float4>, (void *)0x123456789000); }
CASE(wild_read_at_the_top) { expect_bad_pointer(cudaErrorIllegalAddress, read_through<double>, (void *)-8); }

CASE(write_to_the_host_heap) {
    std::vector<u32> host(1000, 7);
    expect_bad_pointer(cudaErrorIllegalAddress, write_through<u32>, host.data());
    EXPECT(host == std::vector<u32>(1000, 7));
}

CASE(atomic_on_the_host_stack) {
    volatile u32 host = 7;
    expect_bad_pointer(cudaErrorIllegalAddress, add_through, (void *)&host);
    EXPECT_EQ(host, 7);
}

CASE(read_of_a_host_constant) { expect_bad_pointer(cudaErrorIllegalAddress, read_through<u8>, "text"); }

CASE(write_to_host_memory_that_was_unregistered) {
    u32 *host = (u32 *)mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    OK(cudaHostRegister(host, 4096, cudaHostRegisterMapped));
    add_through<<<4, 64>>>(host, host);
    FINISH();
    OK(cudaHostUnregister(host));
    expect_bad_pointer(cudaErrorIllegalAddress, add_through, host);
    EXPECT_EQ(*host, 256);
}

CASE(write_after_free) {
    Array<u32> good(256);
    u32 *freed;
    OK(cudaMalloc(&freed, 256 << 20));
    write_through<<<4, 64>>>(good.pointer, freed + (32 << 20));
    FINISH();
    OK(cudaFree(freed));
    expect_fault(cudaErrorIllegalAddress, "write_through",
                 [&] { write_through<<<4, 64>>>(good.pointer, freed + (32 << 20)); });
}

CASE(misaligned_word) { expect_bad_pointer(cudaErrorMisalignedAddress, read_through<u32>, Array<u8>(64) + 2); }
CASE(misaligned_vector) { expect_bad_pointer(cudaErrorMisalignedAddress, write_through<float4>, Array<u8>(64) + 8); }
CASE(misaligned_atomic) { expect_bad_pointer(cudaErrorMisalignedAddress, add_through, Array<u8>(64) + 1); }

// These form their addresses in the ways that get a compiler's fast paths.
__global__ void write_consecutive(u32 *values) {
    if (global_index() >= 165 && global_index() < 166) values[global_index()] = 1;
}
__global__ void write_indexed(u32 *values, const int *indices) { values[indices[global_index()]] = 1; }
__global__ void write_all(u32 *values) { values[threadIdx.x] = 1; }

CASE(consecutive_from_null) {
    expect_fault(cudaErrorIllegalAddress, "write_consecutive", [] { write_consecutive<<<4, 64>>>(nullptr); });
}

CASE(index_far_out_of_range) {
    Array<u32> values(256);
    Array<int> indices(tabulate(256, [](u32 t) { return t == 165 ? -2000000000 : int(t); }));
    expect_fault(cudaErrorIllegalAddress, "write_indexed", [&] { write_indexed<<<4, 64>>>(values, indices); });
}

CASE(every_thread_faults_and_one_line_is_printed) {
    std::vector<u32> host(256, 7);
    std::string text = capture(STDERR_FILENO, [&] {
        for (int launch = 0; launch < 3; launch++) write_all<<<500, 256>>>(host.data());
        EXPECT_STATUS(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    });
    expect_one_message(text, {"write_all", "block (", "thread ("});
    EXPECT(host == std::vector<u32>(256, 7));
}

CASE(whole_warp_misaligned) {
    Array<u8> bytes(4096);
    capture(STDERR_FILENO, [&] {
        write_all<<<1, 64>>>((u32 *)(bytes + 2));
        EXPECT_STATUS(cudaDeviceSynchronize(), cudaErrorMisalignedAddress);
    });
}

__global__ void overrun_shared(u32 *out, int far) {
    __shared__ u32 values[64];
    values[is_culprit() ? far : threadIdx.x] = 1;
    __syncthreads();
    out[global_index()] = values[63 - threadIdx.x];
}

__global__ void overrun_local(u32 *out, int far) {
    volatile u32 values[16];
    for (int k = 0; k < 16; k++) values[k] = k;
    values[is_culprit() ? far : threadIdx.x % 16] = 1;
    out[global_index()] = values[far % 16];
}

__device__ __noinline__ u32 recurse(u32 depth, volatile u32 *above) {
    volatile u32 here[4] = {depth, above[depth % 4]};
    return depth ? recurse(depth - 1, here) + here[1] : 0;
}

__global__ void overrun_stack(u32 *out, int far) { out[global_index()] = recurse(is_culprit() ? far : 2, out + 256); }

__global__ void call_garbage(u32 *out, int far) {
    auto function = is_culprit() ? (decltype(&recurse))(u64(far) * 4099) : recurse;
    out[global_index()] = function(1, out + 256);
}

// The others wait at a barrier that the culprit never reaches.
__global__ void trap_once(u32 *out, int) {
    if (is_culprit()) __trap();
    __syncthreads();
    out[global_index()] = 1;
}

// The other threads would spin for ever.
__global__ void trap_while_others_spin(u32 *out, int) {
    if (is_culprit()) __trap();
    while (!*(volatile u32 *)out) continue;
}

__global__ void assert_once(u32 *, int far) { assert(!is_culprit() || far < 0); }

std::string expect_fault_in(cudaError_t code, const char *name, void (*kernel)(u32 *, int)) {
    Array<u32> out(260);
    return expect_fault(code, name, [&] { kernel<<<4, 64>>>(out, 1000000); });
}

CASE(shared_overrun) { expect_fault_in(cudaErrorIllegalAddress, "overrun_shared", overrun_shared); }
CASE(local_overrun) { expect_fault_in(cudaErrorIllegalAddress, "overrun_local", overrun_local); }
CASE(stack_overrun) { expect_fault_in(cudaErrorIllegalAddress, "overrun_stack", overrun_stack); }
CASE(call_to_no_function) { expect_fault_in(cudaErrorInvalidPc, "call_garbage", call_garbage); }
CASE(trap) { expect_fault_in(cudaErrorLaunchFailure, "trap_once", trap_once); }
CASE(trap_ends_spinning_blocks) { expect_fault_in(cudaErrorLaunchFailure, "others_spin", trap_while_others_spin); }

CASE(failed_assert) {
    std::string text = expect_fault_in(cudaErrorAssert, "assert_once", assert_once);
    EXPECT(contains(text, "faults.cu:"));
    EXPECT(contains(text, "block: [2,0,0], thread: [37,0,0] Assertion `!is_culprit() || far < 0` failed."));
}

CASE(later_work_does_not_run) {
    u32 *pinned;
    OK(cudaMallocHost(&pinned, 1024));
    *pinned = 0;
    expect_fault(cudaErrorIllegalAddress, "write_consecutive", [&] {
        write_consecutive<<<4, 64>>>(nullptr);
        write_all<<<1, 1>>>(pinned);
    });
    EXPECT_EQ(*pinned, 0);
}
