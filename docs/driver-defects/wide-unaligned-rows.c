/* A copy from a 2D array to device memory that is not 4-byte aligned delivers
 * wrong bytes past the first 32 KiB of each row. An aligned destination is the
 * control.
 * Exits 1 if the defect shows, 0 if not, and 2 on an error.
 *
 *   cc wide-unaligned-rows.c -I/usr/local/cuda/include -lcuda && ./a.out */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) do { CUresult r = (call); if (r) { printf("%s: error %d\n", #call, r); exit(2); } } while (0)

enum { ROW = 40000 };
static unsigned char sent[ROW], found[ROW];

static int wrong_bytes(CUarray array, CUdeviceptr memory, int offset) {
    int wrong = 0, first = -1;
    CUDA_MEMCPY2D out = {.srcMemoryType = CU_MEMORYTYPE_ARRAY, .srcArray = array,
                         .dstMemoryType = CU_MEMORYTYPE_DEVICE, .dstDevice = memory + offset, .dstPitch = ROW,
                         .WidthInBytes = ROW, .Height = 1};
    CHECK(cuMemsetD8(memory, 0, ROW + 16));
    CHECK(cuMemcpy2DUnaligned(&out));
    CHECK(cuMemcpyDtoH(found, memory + offset, ROW));
    for (int i = 0; i < ROW; ++i) {
        if (found[i] != sent[i] && wrong++ == 0) first = i;
    }
    printf("destination offset %d: %d of %d bytes wrong, first at %d\n", offset, wrong, ROW, first);
    return wrong;
}

int main(void) {
    CUdevice device;
    CUcontext context;
    CUarray array;
    CUdeviceptr memory;
    CUDA_ARRAY_DESCRIPTOR shape = {ROW / 16, 1, CU_AD_FORMAT_UNSIGNED_INT32, 4};
    for (int i = 0; i < ROW; ++i) sent[i] = (unsigned char)(rand() >> 8);
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuArrayCreate(&array, &shape));
    CHECK(cuMemAlloc(&memory, ROW + 16));
    CUDA_MEMCPY2D in = {.srcMemoryType = CU_MEMORYTYPE_HOST, .srcHost = sent, .srcPitch = ROW,
                        .dstMemoryType = CU_MEMORYTYPE_ARRAY, .dstArray = array, .WidthInBytes = ROW, .Height = 1};
    CHECK(cuMemcpy2D(&in));
    int control = wrong_bytes(array, memory, 0);
    return control + wrong_bytes(array, memory, 1) != 0;
}
