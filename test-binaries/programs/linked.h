// What linked.cu and linked_part.cu see of each other.
extern __device__ unsigned calls;
extern __constant__ unsigned weights[4];
extern __device__ unsigned (*exported_function)(unsigned);

__device__ unsigned call_back(unsigned x);
__device__ unsigned from_other_unit(unsigned x);
__device__ unsigned reversed_in_block(unsigned x);
void launch_in_other_unit();

// Both units define this, weakly.
template <int factor> __device__ __noinline__ unsigned scaled(unsigned x) { return factor * x; }
