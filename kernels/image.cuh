// The witness: reading a whole array by another route than the copy that filled it.
#pragma once
#include "texel.cuh"

// `extent`, `at` and `region` are in elements. The background of element (x, y, z)
// is that of memory offset origin + z * slice + y * pitch + x * element,
// all of which are multiples of `element`.
struct ImageArgs {
    u64 image, other;
    u64 origin, pitch, slice;
    Paint paint;
    u64 background;
    Tally *tally;
    u64 token;
    u32 extent[3], at[3], region[3];
    u32 view, is_surface, is_float, channel_bytes, element;
    // Whether `image` is a texture over a whole mipmapped array, and the level to read.
    u32 is_mipmapped, level;
};

INLINE uint4 sample_image(const ImageArgs &a, u32 x, u32 y, u32 z) {
    return sample(a.image, a.view, make_uint3(a.extent[0], a.extent[1], a.extent[2]), a.is_mipmapped, a.level, x, y, z);
}

INLINE Chunk read_element(const ImageArgs &a, u32 x, u32 y, u32 z) {
    if (a.is_surface) return surface_load(a.image, a.view, a.element, x, y, z);
    return pack(sample_image(a, x, y, z), a.channel_bytes, a.element, a.is_float);
}

INLINE bool in_box(const ImageArgs &a, u32 x, u32 y, u32 z) {
    return x - a.at[0] < a.region[0] && y - a.at[1] < a.region[1] && z - a.at[2] < a.region[2];
}

// What the element should hold, and its offset in the box or else in the memory.
INLINE Chunk expected(const ImageArgs &a, u32 x, u32 y, u32 z, u64 &offset) {
    Chunk c;
    u32 within;
    if (in_box(a, x, y, z)) {
        const u64 width = (u64)a.region[0] * a.element, column = (u64)(x - a.at[0]) * a.element;
        const u64 row = (u64)(z - a.at[2]) * a.region[1] + (y - a.at[1]);
        c = painted(a.paint.key + row * ((width + 7) / 8) + column / 16 * 2, masks_of(a.paint, column & 16));
        offset = row * width + column, within = column % 16;
    } else {
        offset = a.origin + z * a.slice + y * a.pitch + (u64)x * a.element, within = offset % 16;
        c = background_at(a.background, offset - within);
    }
    c.lo = (within < 8 ? c.lo : c.hi) >> (8 * (within % 8));
    return first_bytes(c, a.element);
}

// A float fetch may quieten a NaN or replace it with the default one. That much is
// counted and put right; any other change to a NaN stays a mismatch.
OUTLINE u64 restore_nans(u64 got, u64 want, u32 channel_bytes) {
    const u32 all = (u32)ones(channel_bytes), magnitude = all >> 1;
    const u32 infinity = channel_bytes == 2 ? 0x7c00 : 0x7f800000, quiet = channel_bytes == 2 ? 0x200 : 0x400000;
#pragma unroll 1
    for (u32 shift = 0; shift < 64; shift += 8 * channel_bytes) {
        const u32 g = (got >> shift) & all, w = (want >> shift) & all;
        if (g == w || (w & magnitude) <= infinity) continue;
        if (g != (w | quiet) && g != magnitude && g != (infinity | quiet)) continue;
        got ^= (u64)(g ^ w) << shift;
        atomicAdd(&found.nans_changed, 1ull);
    }
    return got;
}

INLINE void judge(const ImageArgs &a, Chunk &got, Chunk want, bool stray, u64 offset) {
    if (!differ(got, want)) return;
    if (a.is_float && !a.is_surface) {
        got.lo = restore_nans(got.lo, want.lo, a.channel_bytes);
        got.hi = restore_nans(got.hi, want.hi, a.channel_bytes);
    }
    record(stray, got, want, stray ? 1 : a.element, offset);
}

// Calls visit(x, y, z) once for each of width * height * depth items.
template <class Visit> INLINE void walk_items(u32 width, u32 height, u32 depth, Visit visit) {
    walk<UNROLL>(width, height, depth, blockIdx.x, [&](u64 y, u64 z, u64 first, u32 step) {
#pragma unroll 1
        for (u32 u = 0, x = (u32)first; u < UNROLL && x < width; ++u, x += step) visit(x, (u32)y, (u32)z);
    });
}

// Any shape, format and box.
KERNEL cc_witness(const ImageArgs a) {
    open_tally();
    u64 examined = 0, sum = 0;
    // The sum is over the 32-bit words of the box's rows, so one thread takes all the elements of a word.
    const u32 group = a.element < 4 ? 4 / a.element : 1, lead = (group - a.at[0] % group) % group;
    walk_items((a.extent[0] + lead + group - 1) / group, a.extent[1], a.extent[2], [&](u32 item, u32 y, u32 z) {
        Chunk boxed = {0, 0};
#pragma unroll 1
        for (u32 i = 0; i < group; ++i) {
            const u32 x = item * group + i - lead;
            if (x >= a.extent[0]) continue;
            u64 offset;
            Chunk got = read_element(a, x, y, z);
            const Chunk want = expected(a, x, y, z, offset);
            judge(a, got, want, !in_box(a, x, y, z), offset);
            if (in_box(a, x, y, z)) boxed.lo |= got.lo << (8 * i * a.element), boxed.hi |= got.hi;
            examined += a.element;
        }
        sum += squares(boxed);
    });
    close_tally(a.tally, a.token, examined, sum);
}

template <int CHANNELS> INLINE Chunk sample_chunk(const ImageArgs &a, bool volume, u32 chunk, u32 y, u32 z) {
    u32 w[4];
#pragma unroll
    for (u32 i = 0; i < 4 / CHANNELS; ++i) {
        const float x = chunk * (4 / CHANNELS) + i + 0.5f;
        const uint4 v = volume ? tex_3d(a.image, x, y + 0.5f, z + 0.5f) : tex_2d(a.image, x, y + 0.5f);
        const u32 channels[4] = {v.x, v.y, v.z, v.w};
#pragma unroll
        for (u32 c = 0; c < CHANNELS; ++c) w[i * CHANNELS + c] = channels[c];
    }
    Chunk c = {w[0] | (u64)w[1] << 32, w[2] | (u64)w[3] << 32};
    return c;
}

// A warp reads 64 bytes by 8 rows at a time, the tile in which arrays are stored.
template <int CHANNELS, bool VOLUME> INLINE void witness_tiles(const ImageArgs &a, u64 &examined, u64 &sum) {
    const u32 chunks = a.extent[0] * CHANNELS / 4, height = a.extent[1];
    const u32 across = (chunks + 31) / 32, down = (height + 8 * UNROLL - 1) / (8 * UNROLL);
    const u32 lane = threadIdx.x % 32, dx = threadIdx.x / 32 * 4 + (lane & 1) + (lane >> 3 & 2), dy = lane >> 1 & 7;
    const Masks masks = masks_of(a.paint, dx & 1);
    for (u32 tile = blockIdx.x; tile < across * down * a.extent[2]; tile += gridDim.x) {
        const u32 band = tile / across, z = VOLUME ? band / down : 0;
        const u32 chunk = (tile - band * across) * 32 + dx, top = (band - z * down) * 8 * UNROLL + dy;
        if (chunk >= chunks) continue;
        Chunk got[UNROLL];
#pragma unroll
        for (u32 u = 0; u < UNROLL; ++u) got[u] = sample_chunk<CHANNELS>(a, VOLUME, chunk, top + 8 * u, z);
        const u64 first = ((u64)z * height + top) * chunks + chunk;
#pragma unroll
        for (u32 u = 0; u < UNROLL; ++u) {
            if (top + 8 * u >= height) break;
            const u64 index = first + 8 * u * chunks;
            judge(a, got[u], painted(a.paint.key + 2 * index, masks), false, 16 * index);
            sum += squares(got[u]);
            examined += 16;
        }
    }
}

// The same result as cc_witness, faster, for a plain 2D or 3D texture with 32-bit channels
// whose box is all of it and whose rows are a multiple of 16 bytes.
KERNEL cc_witness_whole(const ImageArgs a) {
    open_tally();
    u64 examined = 0, sum = 0;
    if (a.view == VIEW_3D) {
        if (a.element == 4) witness_tiles<1, true>(a, examined, sum);
        else if (a.element == 8) witness_tiles<2, true>(a, examined, sum);
        else witness_tiles<4, true>(a, examined, sum);
    } else {
        if (a.element == 4) witness_tiles<1, false>(a, examined, sum);
        else if (a.element == 8) witness_tiles<2, false>(a, examined, sum);
        else witness_tiles<4, false>(a, examined, sum);
    }
    close_tally(a.tally, a.token, examined, sum);
}

// Compares what two textures, `image` and `other`, return. Here `extent`, the
// counts and the first offset are all in texels.
KERNEL cc_twins(const ImageArgs a) {
    open_tally();
    u64 examined = 0;
    walk_items(a.extent[0], a.extent[1], a.extent[2], [&](u32 x, u32 y, u32 z) {
        const uint3 size = make_uint3(a.extent[0], a.extent[1], a.extent[2]);
        const uint4 p = sample_image(a, x, y, z), q = sample(a.other, a.view, size, false, 0, x, y, z);
        ++examined;
        if (p.x == q.x && p.y == q.y && p.z == q.z && p.w == q.w) return;
        atomicAdd(&found.wrong, 1ull);
        atomicMax(&found.first_wrong, ~((((u64)z * a.extent[1] + y) * a.extent[0] + x) << 8));
    });
    close_tally(a.tally, a.token, examined, 0);
}

// Writes the box and the background through a surface.
KERNEL cc_paint(const ImageArgs a) {
    walk_items(a.extent[0], a.extent[1], a.extent[2], [&](u32 x, u32 y, u32 z) {
        u64 offset;
        surface_store(a.image, a.view, a.element, x, y, z, expected(a, x, y, z, offset));
    });
}

// Copies the box's elements, tightly packed, to the address in `other`: evidence
// of what an array holds that does not rest on the copies under test.
KERNEL cc_dump(const ImageArgs a) {
    walk_items(a.region[0], a.region[1], a.region[2], [&](u32 x, u32 y, u32 z) {
        const Chunk c = read_element(a, a.at[0] + x, a.at[1] + y, a.at[2] + z);
        u8 *to = (u8 *)a.other + (((u64)z * a.region[1] + y) * a.region[0] + x) * a.element;
#pragma unroll 1
        for (u32 i = 0; i < a.element; ++i) to[i] = byte_of(c, i);
    });
}
