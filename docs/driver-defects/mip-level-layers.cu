// A texture over one level of a layered mipmapped array reads the wrong layers.
// A texture over the whole array, read at that level, is the control.
// Exits 1 if the defect shows, 0 if not, and 2 on an error.
//
//   nvcc mip-level-layers.cu && ./a.out
#include <cstdio>
#include <cstdlib>

#define CHECK(call) do { cudaError_t r = (call); if (r) { printf("%s: error %d\n", #call, r); exit(2); } } while (0)

__global__ void read_layers(cudaTextureObject_t texture, int *out) {
    out[threadIdx.x] = tex2DLayeredLod<int>(texture, 0.25f, 0.25f, threadIdx.x, 0);
}

static int wrong_layers(const char *name, const cudaResourceDesc &resource) {
    cudaTextureDesc sampling = {};
    sampling.normalizedCoords = 1;
    cudaTextureObject_t texture;
    int *out, found[3];
    CHECK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    CHECK(cudaMalloc(&out, sizeof found));
    read_layers<<<1, 3>>>(texture, out);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(found, out, sizeof found, cudaMemcpyDeviceToHost));
    printf("%s: expected 10 20 30, found %d %d %d\n", name, found[0], found[1], found[2]);
    return (found[0] != 10) + (found[1] != 20) + (found[2] != 30);
}

int main() {
    int layers[3][4] = {{10, 10, 10, 10}, {20, 20, 20, 20}, {30, 30, 30, 30}};
    const cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
    cudaResourceDesc whole = {}, level = {};
    whole.resType = cudaResourceTypeMipmappedArray;
    level.resType = cudaResourceTypeArray;
    cudaMemcpy3DParms copy = {};
    copy.extent = make_cudaExtent(2, 2, 3);
    CHECK(cudaMallocMipmappedArray(&whole.res.mipmap.mipmap, &format, copy.extent, 2, cudaArrayLayered));
    CHECK(cudaGetMipmappedArrayLevel(&level.res.array.array, whole.res.mipmap.mipmap, 0));
    copy.srcPtr = make_cudaPitchedPtr(layers, 8, 2, 2);
    copy.dstArray = level.res.array.array;
    copy.kind = cudaMemcpyHostToDevice;
    CHECK(cudaMemcpy3D(&copy));
    const int control = wrong_layers("whole array", whole);
    return control + wrong_layers("one level  ", level) != 0;
}
