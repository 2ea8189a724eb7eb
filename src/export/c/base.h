typedef unsigned long long u64;
typedef unsigned int u32;

// The exit statuses.
enum { RIGHT, FAULT, UNTESTED };

// What fills a box; see pattern_word().
typedef struct {
    u64 key, keep[4], set[4];
} Paint;

// What a check found. `wrong` counts elements in the box, and `stray` bytes around it.
// Each `first_` is ~(offset << 8 | byte found).
typedef struct {
    u64 token, examined, sum, wrong, first_wrong, stray, first_stray, nans_changed;
} Tally;

// What a lane keeps in one context.
typedef struct {
    CUdevice device;
    CUcontext context;
    CUmodule module;
    CUfunction kernels[KERNELS];
    CUstream stream, blocking_stream, other_stream;
    CUarray small_array;
    CUdeviceptr tallies;
    Tally *fetched;
    u64 queued, most_blocks;
} Site;

// What a check is for, besides comparing bytes: one of the three sums of squares, or comparing two textures.
typedef enum { SUM_BEFORE, SUM_CLEARED, SUM_AFTER, NO_SUM, MUST_MATCH, MUST_DIFFER } Purpose;

// A check whose verdict has not been read. `source` is null for one made on the host.
typedef struct {
    const char *step;
    Purpose purpose;
    Paint paint;
    u64 background, width, size, token;
    const Tally *source;
    Tally tally;
} Check;

// One try of one lane: its steps, the keys of its data, and how long it holds a stream back.
typedef struct {
    void (*steps)(Site *site, const u64 *key);
    const u64 *keys;
    u64 delay_nanoseconds;
} Try;

// A thread. Its first site is in its own context, and any others are in its peers'.
typedef struct {
    int number, status, is_stopping, is_too_late, has_left, has_proof;
    const char *step;
    const Try *try;
    Site sites[SITES];
    CUstream capturing;
    Check *checks;
    u64 check_count, token, round;
    struct { u64 key, sum; } sources[SITES];
    u64 source_count, wrong_key, sums[3];
    int has_sum[3];
    void *scratch;
} Lane;

static _Thread_local Lane *lane;
static CUcontext contexts[CONTEXTS];

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int opened, members, waiting, held;
} meeting = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0, LANES, 0, 0};
