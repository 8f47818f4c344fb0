// Arrays, textures and surfaces. The expected values follow the programming guide's formulas.
#pragma once

#include "common.h"

#include <cmath>

template <class T> cudaArray_t new_array(cudaExtent extent, const std::vector<T> &texels, unsigned flags = 0) {
    cudaArray_t array;
    cudaChannelFormatDesc channels = cudaCreateChannelDesc<T>();
    OK(cudaMalloc3DArray(&array, &channels, extent, flags));
    cudaMemcpy3DParms copy = {};
    copy.extent = {extent.width, std::max<size_t>(extent.height, 1), std::max<size_t>(extent.depth, 1)};
    copy.srcPtr = {(void *)texels.data(), extent.width * sizeof(T), extent.width, copy.extent.height};
    copy.dstArray = array, copy.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&copy));
    return array;
}

inline cudaResourceDesc resource_of(cudaArray_t array) {
    cudaResourceDesc resource = {cudaResourceTypeArray};
    resource.res.array.array = array;
    return resource;
}

inline cudaTextureObject_t new_texture(cudaResourceDesc resource, cudaTextureDesc sampling = {}) {
    cudaTextureObject_t texture;
    OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    return texture;
}

enum Lookup { along_row, by_index, in_plane, in_volume, in_layer, on_cube, at_level };

__global__ void sample(float *out, cudaTextureObject_t texture, Lookup lookup) {
    int i = threadIdx.x;
    switch (lookup) {
    case along_row: out[i] = tex1D<float>(texture, (i - 20) / 16.f); break;
    case by_index: out[i] = tex1Dfetch<float>(texture, i); break;
    case in_plane: out[i] = tex2D<float>(texture, i % 4 + 0.75f, i / 4 + 1.f); break;
    case in_volume: out[i] = tex3D<float>(texture, i % 2, i / 2 % 2, i / 4); break;
    case in_layer: out[i] = tex2DLayered<float>(texture, i % 2, i / 2 % 2, i / 4); break;
    case on_cube: {
        float sign = i % 2 ? -1 : 1;
        out[i] = texCubemap<float>(texture, sign * (i / 2 == 0), sign * (i / 2 == 1), sign * (i / 2 == 2));
        break;
    }
    case at_level: out[i] = tex2DLod<float>(texture, 0.5f, 0.5f, i * 0.5f); break;
    }
}

#define EXPECT_SAMPLES(count, texture, lookup, ...)                                                                    \
    do {                                                                                                               \
        Array<float> samples(count);                                                                                   \
        sample<<<1, count>>>(samples, texture, lookup);                                                                \
        EXPECT_EACH(samples, __VA_ARGS__);                                                                             \
    } while (0)

inline std::vector<float> counting(size_t size) {
    return tabulate(size, [](u32 i) { return i + 1.f; });
}

CASE(textures_address_and_filter_in_every_mode) {
    cudaArray_t array = new_array({4}, counting(4));
    for (auto mode : {cudaAddressModeWrap, cudaAddressModeClamp, cudaAddressModeMirror, cudaAddressModeBorder}) {
        auto texel = [&](int x) {
            if (mode == cudaAddressModeBorder && (x < 0 || x > 3)) return 0.f;
            int mirrored = x & 4 ? 3 - (x & 3) : x & 3, clamped = std::min(std::max(x, 0), 3);
            return 1.f + (mode == cudaAddressModeWrap ? x & 3 : mode == cudaAddressModeMirror ? mirrored : clamped);
        };
        auto between = [&](float x) {
            return texel(floorf(x)) * (floorf(x) + 1 - x) + texel(floorf(x) + 1) * (x - floorf(x));
        };
        cudaTextureDesc sampling = {{mode}};
        sampling.normalizedCoords = 1;
        EXPECT_SAMPLES(60, new_texture(resource_of(array), sampling), along_row, texel(floorf((int(i) - 20) / 4.f)));
        sampling.filterMode = cudaFilterModeLinear;
        EXPECT_SAMPLES(60, new_texture(resource_of(array), sampling), along_row, between((int(i) - 20) / 4.f - 0.5f));
    }
}

CASE(textures_of_every_shape) {
    EXPECT_SAMPLES(12, new_texture(resource_of(new_array({2, 2, 3}, counting(12)))), in_volume, i + 1);
    EXPECT_SAMPLES(12, new_texture(resource_of(new_array({2, 2, 3}, counting(12), cudaArrayLayered))), in_layer, i + 1);
    cudaTextureDesc sampling = {{cudaAddressModeClamp, cudaAddressModeClamp}};
    sampling.normalizedCoords = 1;
    cudaArray_t cube = new_array({1, 1, 6}, counting(6), cudaArrayCubemap);
    EXPECT_SAMPLES(6, new_texture(resource_of(cube), sampling), on_cube, i + 1);

    Array<float> rows(counting(8 * 4));
    cudaResourceDesc pitched = {cudaResourceTypePitch2D};
    pitched.res.pitch2D = {rows, cudaCreateChannelDesc<float>(), 8, 4, 32};
    cudaTextureDesc smooth = {{cudaAddressModeClamp, cudaAddressModeClamp}, cudaFilterModeLinear};
    EXPECT_SAMPLES(8, new_texture(pitched, smooth), in_plane, i % 4 + 1.25f + 8 * (i / 4 + 0.5f));

    Array<u8> bytes(std::vector<u8>{0, 255, 0, 255});
    cudaResourceDesc linear = {cudaResourceTypeLinear}, read;
    linear.res.linear = {bytes, cudaCreateChannelDesc<u8>(), 4};
    cudaTextureDesc fractions = {{}, cudaFilterModePoint, cudaReadModeNormalizedFloat};
    cudaTextureObject_t texture = new_texture(linear, fractions);
    EXPECT_SAMPLES(6, texture, by_index, i < 4 ? i % 2 : 0);
    OK(cudaGetTextureObjectResourceDesc(&read, texture));
    OK(cudaGetTextureObjectTextureDesc(&sampling, texture));
    EXPECT(read.res.linear.sizeInBytes == 4 && read.res.linear.desc.x == 8 && sampling.readMode == fractions.readMode);
    OK(cudaDestroyTextureObject(texture));
}

CASE(textures_blend_mipmap_levels) {
    cudaResourceDesc resource = {cudaResourceTypeMipmappedArray};
    cudaChannelFormatDesc channels = cudaCreateChannelDesc<float>();
    OK(cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &channels, {4, 4}, 3));
    for (u32 index = 0; index < 3; index++) {
        cudaArray_t level;
        cudaExtent extent;
        OK(cudaGetMipmappedArrayLevel(&level, resource.res.mipmap.mipmap, index));
        OK(cudaArrayGetInfo(nullptr, &extent, nullptr, level));
        EXPECT_EQ(extent.width, 4 >> index);
        std::vector<float> texels(16, 2.f * index);
        OK(cudaMemcpy2DToArray(level, 0, 0, texels.data(), 16, 16 >> index, extent.height, cudaMemcpyDefault));
    }
    cudaTextureDesc sampling = {};
    sampling.normalizedCoords = 1, sampling.mipmapFilterMode = cudaFilterModeLinear, sampling.maxMipmapLevelClamp = 2;
    EXPECT_SAMPLES(7, new_texture(resource, sampling), at_level, std::min(i, 4u));
    OK(cudaFreeMipmappedArray(resource.res.mipmap.mipmap));
}

__global__ void double_surface(cudaSurfaceObject_t surface) {
    int x = threadIdx.x * 4, y = threadIdx.y;
    surf2Dwrite(2 * surf2Dread<float>(surface, x, y, cudaBoundaryModeZero), surface, x, y, cudaBoundaryModeZero);
}

CASE(textures_surfaces_write_arrays) {
    cudaArray_t array = new_array({4, 3}, counting(12), cudaArraySurfaceLoadStore),
                other = new_array({5, 3}, counting(15));
    cudaResourceDesc resource = resource_of(array);
    cudaSurfaceObject_t surface;
    OK(cudaCreateSurfaceObject(&surface, &resource));
    double_surface<<<1, dim3(6, 2)>>>(surface);
    Array<float> values(12), run(6);
    OK(cudaMemcpy2DFromArray(values, 16, array, 0, 0, 16, 3, cudaMemcpyDeviceToDevice));
    EXPECT_EACH(values, (i + 1) * (i < 8 ? 2 : 1));
    OK(cudaMemcpy2DArrayToArray(other, 4, 1, array, 0, 0, 8, 1));
    OK(cudaMemcpyFromArray(run, other, 12, 0, 24, cudaMemcpyDeviceToDevice));
    EXPECT_EACH(run, i == 3 ? 2 : i == 4 ? 4 : i + 4);
    OK(cudaDestroySurfaceObject(surface));
    OK(cudaFreeArray(array));
}
