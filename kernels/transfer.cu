// The kernels of `bench`'s transfer strategies, in a module that `run` never loads.
// `scripts/build-ptx` turns it into transfer.ptx. The structs mirror src/driver/kernel.rs.
#include "common.cuh"

// Calls visit(i) for each i below `count`, shared out among the grid.
template <class Visit> INLINE void for_each(u64 count, Visit visit) {
    const u64 step = (u64)gridDim.x * THREADS;
#pragma unroll 1
    for (u64 i = (u64)blockIdx.x * THREADS + threadIdx.x; i < count; i += step) visit(i);
}

// `from` is the box's first element. Sizes and distances count elements.
struct PackArgs {
    const u32 *from;
    u32 *to;
    u64 width, height, depth, pitch, slice;
};

// Neighbouring threads write neighbouring elements even across the end of a row, so
// that writes to mapped host memory cross the link in whole lines.
KERNEL cc_pack(const PackArgs a) {
    for_each(a.width * a.height * a.depth, [&](u64 i) {
        const u64 row = i / a.width, z = row / a.height;
        a.to[i] = a.from[z * a.slice + (row - z * a.height) * a.pitch + (i - row * a.width)];
    });
}

// `from` has `length` elements; `indices` and `to` have `count`.
struct GatherArgs {
    const u32 *from, *indices;
    u32 *to;
    u64 length, count;
};

// The indices came by a copy that is under test, so one that is out of range gives 0.
KERNEL cc_gather(const GatherArgs a) {
    for_each(a.count, [&](u64 i) {
        const u32 index = a.indices[i];
        a.to[i] = index < a.length ? a.from[index] : 0;
    });
}
