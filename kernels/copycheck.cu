// The one module that copycheck loads. `scripts/build-ptx` turns it into copycheck.ptx.
#include "image.cuh"
#include "linear.cuh"

// Holds its stream back. Both the time and the number of turns are bounded, so it
// ends even if the clock stands still.
KERNEL cc_delay(u64 nanoseconds) {
    nanoseconds = min(nanoseconds, 200000000ull);
    u64 start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    for (u64 turn = 0; turn < nanoseconds; ++turn) {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
        if (now - start >= nanoseconds) break;
    }
}
