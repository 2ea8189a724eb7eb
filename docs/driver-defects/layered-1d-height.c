/* A 3D copy from device memory into a 1D layered array ignores srcHeight: layer
 * z is read from z * srcPitch, not from z * srcHeight * srcPitch. A 2D layered
 * array of height 1 is the control.
 * Exits 1 if the defect shows, 0 if not, and 2 on an error.
 *
 *   cc layered-1d-height.c -I/usr/local/cuda/include -lcuda && ./a.out */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) do { CUresult r = (call); if (r) { printf("%s: error %d\n", #call, r); exit(2); } } while (0)

/* Copies row 0 of each of 3 slices into an array, and counts the layers that come back wrong. */
static int wrong_layers(const char *name, size_t array_height) {
    const int source[3][2] = {{10, 11}, {20, 21}, {30, 31}}; /* slices of 2 rows of 1 element */
    int back[3] = {0}, wrong = 0;
    CUarray array;
    CUdeviceptr memory;
    CHECK(cuMemAlloc(&memory, sizeof source));
    CHECK(cuMemcpyHtoD(memory, source, sizeof source));
    CUDA_ARRAY3D_DESCRIPTOR shape = {1, array_height, 3, CU_AD_FORMAT_SIGNED_INT32, 1, CUDA_ARRAY3D_LAYERED};
    CHECK(cuArray3DCreate(&array, &shape));
    CUDA_MEMCPY3D in = {.srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = memory, .srcPitch = 4, .srcHeight = 2,
                        .dstMemoryType = CU_MEMORYTYPE_ARRAY, .dstArray = array,
                        .WidthInBytes = 4, .Height = 1, .Depth = 3};
    CUDA_MEMCPY3D out = {.srcMemoryType = CU_MEMORYTYPE_ARRAY, .srcArray = array,
                         .dstMemoryType = CU_MEMORYTYPE_HOST, .dstHost = back, .dstPitch = 4, .dstHeight = 1,
                         .WidthInBytes = 4, .Height = 1, .Depth = 3};
    CHECK(cuMemcpy3D(&in));
    CHECK(cuMemcpy3D(&out));
    CHECK(cuArrayDestroy(array));
    printf("%s: expected 10 20 30, found %d %d %d\n", name, back[0], back[1], back[2]);
    for (int z = 0; z < 3; ++z) wrong += back[z] != source[z][0];
    return wrong;
}

int main(void) {
    CUdevice device;
    CUcontext context;
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    int control = wrong_layers("2D layered", 1);
    return control + wrong_layers("1D layered", 0) != 0;
}
