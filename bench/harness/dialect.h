// Lets one text be a kernel for both CUDA and OpenCL C. Where CUDA shuffles, OpenCL uses its own collectives.
#ifdef __OPENCL_VERSION__

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef uchar u8;
typedef uint u32;
typedef ulong u64;

#define __global__ __kernel
#define __shared__ __local
#define __restrict__ restrict
#define __syncthreads() barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL __global
#define FUNCTION static inline
#define USES_WARPS __attribute__((intel_reqd_sub_group_size(32)))

// nvcc knows that indices fit an int, so the peers are told too.
static inline uint narrow(size_t index) {
    __builtin_assume(index <= INT_MAX);
    return index;
}
#define EACH_AXIS(query) ((uint3)(narrow(query(0)), narrow(query(1)), narrow(query(2))))
#define threadIdx EACH_AXIS(get_local_id)
#define blockIdx EACH_AXIS(get_group_id)
#define blockDim EACH_AXIS(get_local_size)
#define gridDim EACH_AXIS(get_num_groups)
#define global_x() narrow(get_global_id(0))
#define global_y() narrow(get_global_id(1))
#define global_warp() (blockIdx.x * get_num_sub_groups() + get_sub_group_id())
#define lane_index() get_sub_group_local_id()

#define make_float2(...) ((float2)(__VA_ARGS__))
#define make_float4(...) ((float4)(__VA_ARGS__))
#define asinf asin
#define cosf cos
#define expf exp
#define fabsf fabs
#define floorf floor
#define fmaf fma
#define fmaxf fmax
#define fminf fmin
#define logf log
#define rsqrtf rsqrt
#define sinf sin
#define sqrtf sqrt
#define tanhf tanh
#define __popc popcount

#define atomicAdd atomic_add
static inline void atomic_add_float(volatile __global float *address, float value) {
    uint seen = as_uint(*address), assumed;
    do {
        assumed = seen;
        seen = atomic_cmpxchg((volatile __global uint *)address, assumed, as_uint(as_float(assumed) + value));
    } while (seen != assumed);
}

#define warp_sum sub_group_reduce_add
#define block_sum work_group_reduce_add
#define block_max work_group_reduce_max
#define block_prefix_sum work_group_scan_inclusive_add

#else

#define GLOBAL
#define FUNCTION __host__ __device__ inline
#define USES_WARPS
#define global_x() (blockIdx.x * blockDim.x + threadIdx.x)
#define global_y() (blockIdx.y * blockDim.y + threadIdx.y)
#define global_warp() (global_x() / 32)
#define lane_index() (threadIdx.x % 32)
#define atomic_add_float atomicAdd

template <class Combine> __device__ inline float warp_reduce(float value, Combine combine) {
    for (int offset = 16; offset > 0; offset /= 2) value = combine(value, __shfl_xor_sync(0xffffffff, value, offset));
    return value;
}

template <class Combine> __device__ inline float block_reduce(float value, float identity, Combine combine) {
    __shared__ float partial[32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    value = warp_reduce(value, combine);
    __syncthreads();
    if (lane == 0) partial[warp] = value;
    __syncthreads();
    return warp_reduce(lane < blockDim.x / 32 ? partial[lane] : identity, combine);
}

__device__ inline float warp_sum(float value) {
    return warp_reduce(value, [](float a, float b) { return a + b; });
}

__device__ inline float block_sum(float value) {
    return block_reduce(value, 0, [](float a, float b) { return a + b; });
}

__device__ inline float block_max(float value) {
    return block_reduce(value, -INFINITY, [](float a, float b) { return fmaxf(a, b); });
}

__device__ inline int warp_prefix_sum(int value) {
    for (int offset = 1; offset < 32; offset *= 2) {
        int below = __shfl_up_sync(0xffffffff, value, offset);
        if (threadIdx.x % 32 >= offset) value += below;
    }
    return value;
}

__device__ inline int block_prefix_sum(int value) {
    __shared__ int totals[32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    value = warp_prefix_sum(value);
    if (lane == 31) totals[warp] = value;
    __syncthreads();
    if (warp == 0) totals[lane] = warp_prefix_sum(lane < blockDim.x / 32 ? totals[lane] : 0);
    __syncthreads();
    return warp > 0 ? value + totals[warp - 1] : value;
}

#endif
