// Two MPI ranks smooth a ring of values, and hand device pointers straight to MPI for the halos.
#include <mpi.h>

#include <cstdio>
#include <vector>

constexpr int cells = 1 << 16, halo = 1 << 14, steps = 20;

__host__ __device__ unsigned smooth(unsigned left, unsigned middle, unsigned right) {
    return left + 2 * middle + 3 * right;
}

__global__ void advance(const unsigned *from, unsigned *to) {
    int i = halo + blockIdx.x * blockDim.x + threadIdx.x;
    to[i] = smooth(from[i - halo], from[i], from[i + halo]);
}

int main() {
    int rank;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::vector<unsigned> ring(2 * cells), next(2 * cells), result(cells);
    for (int i = 0; i < 2 * cells; i++) ring[i] = i * 2654435761u;
    unsigned *from, *to;
    for (unsigned **buffer : {&from, &to}) cudaMalloc(buffer, (cells + 2 * halo) * 4);
    cudaMemcpy(from + halo, &ring[rank * cells], cells * 4, cudaMemcpyHostToDevice);
    auto exchange = [&](unsigned *out, unsigned *in) {
        MPI_Sendrecv(out, halo, MPI_UNSIGNED, 1 - rank, 0, in, halo, MPI_UNSIGNED, 1 - rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    };
    for (int step = 0; step < steps; step++) {
        cudaDeviceSynchronize();
        exchange(from + halo, from + halo + cells);
        exchange(from + cells, from);
        advance<<<cells / 256, 256>>>(from, to);
        std::swap(from, to);
        for (int i = 0; i < 2 * cells; i++)
            next[i] = smooth(ring[(i + 2 * cells - halo) % (2 * cells)], ring[i], ring[(i + halo) % (2 * cells)]);
        ring.swap(next);
    }
    bool right = cudaMemcpy(result.data(), from + halo, cells * 4, cudaMemcpyDeviceToHost) == cudaSuccess &&
                 std::equal(result.begin(), result.end(), &ring[rank * cells]);
    printf("rank %d is %s\n", rank, right ? "right" : "wrong");
    MPI_Finalize();
    return !right;
}
