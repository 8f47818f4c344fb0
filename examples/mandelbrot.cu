// An ordinary CUDA program: it draws the Mandelbrot set and checks a count that the kernel keeps.
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int width = 1872, height = 1152, limit = 256;

__global__ void mandelbrot(int *steps, unsigned *inside) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    float cr = -2.1f + 2.8f * x / width, ci = -1.15f + 2.3f * y / height, zr = 0, zi = 0;
    int step = 0;
    for (; step < limit && zr * zr + zi * zi < 4; step++) {
        float next = zr * zr - zi * zi + cr;
        zi = 2 * zr * zi + ci;
        zr = next;
    }
    steps[y * width + x] = step;
    int count = __syncthreads_count(step == limit);
    if (threadIdx.x == 0 && threadIdx.y == 0) atomicAdd(inside, count);
}

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
    exit(1);
}

int main() {
    cudaDeviceProp device;
    check(cudaGetDeviceProperties(&device, 0));

    int *steps;
    unsigned *inside;
    check(cudaMalloc(&steps, width * height * sizeof(int)));
    check(cudaMallocManaged(&inside, sizeof(unsigned)));
    *inside = 0;

    cudaEvent_t start, stop;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&stop));
    check(cudaEventRecord(start));
    mandelbrot<<<dim3(width / 16, height / 16), dim3(16, 16)>>>(steps, inside);
    check(cudaGetLastError());
    check(cudaEventRecord(stop));

    std::vector<int> image(width * height);
    check(cudaMemcpy(image.data(), steps, image.size() * sizeof(int), cudaMemcpyDeviceToHost));
    for (int y = 24; y < height; y += 48) {
        for (int x = 12; x < width; x += 24) {
            int step = image[y * width + x];
            putchar(step == limit ? '@' : " .:-=+*#"[step < 24 ? step / 3 : 7]);
        }
        putchar('\n');
    }

    unsigned counted = 0;
    for (int step : image) counted += step == limit;
    float milliseconds;
    check(cudaEventElapsedTime(&milliseconds, start, stop));
    printf("%s ran %d threads in %.1f ms.\n", device.name, width * height, milliseconds);
    printf("The kernel counted %u points inside the set, and the host %u.\n", *inside, counted);
    return *inside != counted;
}
