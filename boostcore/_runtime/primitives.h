/* Operations that Cython cannot express or that compilers do not generate.
   Where there are several versions, the last is plain C and defines the meaning. */
#ifndef BOOSTCORE_PRIMITIVES_H
#define BOOSTCORE_PRIMITIVES_H

#include <math.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__) || defined(_M_X64)
#define BC_X86 1
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#ifdef _WIN32
/* Not from windows.h, whose macros would rewrite fields with names such as `small` and `near`. */
__declspec(dllimport) int __stdcall SwitchToThread(void);
__declspec(dllimport) int __stdcall IsProcessorFeaturePresent(unsigned long feature);
enum { BC_PF_AVX2 = 40, BC_PF_AVX512F = 41 };
#define bc_yield_core() SwitchToThread()
#else
#include <sched.h>
#define bc_yield_core() sched_yield()
#endif

#ifdef BC_X86
#define bc_spin_pause() _mm_pause()
#else
#define bc_spin_pause() ((void)0)
#endif

#if defined(__GNUC__) || defined(__clang__)
#define bc_prefetch(address) __builtin_prefetch(address)
/* Hides a variable's value, so that the compiler leaves the loop around it as written. */
#define bc_optimization_barrier(variable) __asm__ volatile("" : "+r"(variable))
/* The return type of a function that is not to be inlined, so that its loop has the registers. */
#define bc_out_of_line __attribute__((noinline)) void
#elif defined(_M_X64)
#define bc_out_of_line __declspec(noinline) void
#define bc_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#define bc_optimization_barrier(variable) ((void)0)
#else
#define bc_out_of_line void
#define bc_prefetch(address) ((void)(address))
#define bc_optimization_barrier(variable) ((void)0)
#endif

/* Kernels pass constants to inline functions to get a vectorised loop for each case, but clang
   finds the larger ones not worth inlining. */
#ifdef __clang__
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline, unused))
#endif

/* A memoryview's data. Unlike `&view[0]`, it passes a bounds check if the view is empty. */
#define bc_get_data_pointer(view) ((void *)(view).data)

/* Poisons the redzone after each arena allocation, for the address sanitizer. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define BC_REDZONE_BYTES 256
#define bc_poison_memory(address, n_bytes) __asan_poison_memory_region(address, n_bytes)
#else
#define BC_REDZONE_BYTES 0
#define bc_poison_memory(address, n_bytes) ((void)0)
#endif

#define bc_load(p) atomic_load((_Atomic int64_t *)(p))
#define bc_store(p, value) atomic_store((_Atomic int64_t *)(p), value)
#define bc_exchange(p, value) atomic_exchange((_Atomic int64_t *)(p), value)
#define bc_fetch_add(p, value) atomic_fetch_add((_Atomic int64_t *)(p), value)

static inline int64_t bc_to_bits(double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline double bc_from_bits(int64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Up to eight bytes as one word, with the first lowest. */
static inline uint64_t bc_load_bytes(const uint8_t *bytes, int n) {
    uint64_t word = 0;
#if defined(BC_X86) || defined(__AARCH64EL__)
    memcpy(&word, bytes, n);
#else
    for (int i = 0; i < n; i++) word |= (uint64_t)bytes[i] << 8 * i;
#endif
    return word;
}

/* Before AVX-512, x86 has no vector conversion from 64-bit integers. Each half is placed in
   the mantissa of a power of two instead; only the last addition rounds, as the cast does. */
static inline double bc_to_double(int64_t value) {
#if defined(BC_X86) && !defined(__AVX512DQ__)
    double high = bc_from_bits(((uint64_t)value >> 32) ^ 0x4530000080000000);
    double low = bc_from_bits((value & 0xFFFFFFFF) | 0x4330000000000000);
    return (high - (0x1p84 + 0x1p63 + 0x1p52)) + low;
#else
    return (double)value;
#endif
}

/* For a value from 0 to below 2^52, one such step is enough. */
static inline double bc_small_to_double(int64_t value) {
#if defined(BC_X86) && !defined(__AVX512DQ__)
    return bc_from_bits(value | 0x4330000000000000) - 0x1p52;
#else
    return (double)value;
#endif
}

/* The nearest integer, likewise by halves: adding 1.5 * 2^52 rounds a number into the mantissa. */
static inline int64_t bc_to_integer(double value) {
#if defined(BC_X86) && !defined(__AVX512DQ__)
    double high = value + 0x1.8p84, low = value - (high - 0x1.8p84) + 0x1.8p52;
    return ((uint64_t)bc_to_bits(high) << 32) + (bc_to_bits(low) - bc_to_bits(0x1.8p52));
#else
    return (int64_t)rint(value);
#endif
}

/* Two 64-bit integers that are added with one instruction. */
#ifdef BC_X86
typedef __m128i bc_pair;
#define bc_load_pair(p) _mm_loadu_si128((const __m128i *)(p))
#define bc_store_pair(p, pair) _mm_storeu_si128((__m128i *)(p), pair)
#define bc_make_pair(first, second) _mm_set_epi64x(second, first)
#define bc_add_pairs(a, b) _mm_add_epi64(a, b)
#elif defined(__aarch64__)
typedef uint64x2_t bc_pair;
#define bc_load_pair(p) vreinterpretq_u64_u8(vld1q_u8((const uint8_t *)(p)))
#define bc_store_pair(p, pair) vst1q_u8((uint8_t *)(p), vreinterpretq_u8_u64(pair))
#define bc_make_pair(first, second) vcombine_u64(vcreate_u64(first), vcreate_u64(second))
#define bc_add_pairs(a, b) vaddq_u64(a, b)
#else
typedef struct { uint64_t first, second; } bc_pair;
static inline bc_pair bc_load_pair(const void *p) {
    bc_pair pair;
    memcpy(&pair, p, sizeof pair);
    return pair;
}
static inline void bc_store_pair(void *p, bc_pair pair) { memcpy(p, &pair, sizeof pair); }
#define bc_make_pair(first, second) ((bc_pair){first, second})
static inline bc_pair bc_add_pairs(bc_pair a, bc_pair b) {
    return (bc_pair){a.first + b.first, a.second + b.second};
}
#endif

/* Permutes eight 16-bit items. `order` has the source offset of each output byte. */
static inline void bc_shuffle(const uint16_t *items, const uint8_t *order, uint16_t *out) {
#ifdef __AVX2__
    bc_store_pair(out, _mm_shuffle_epi8(bc_load_pair(items), bc_load_pair(order)));
#elif defined(__aarch64__)
    vst1q_u8((uint8_t *)out, vqtbl1q_u8(vld1q_u8((const uint8_t *)items), vld1q_u8(order)));
#else
    for (int i = 0; i < 8; i++) out[i] = items[order[2 * i] / 2];
#endif
}

/* Adds table[at[i]] to sums[i], for a multiple of eight items. BC_TABLE_SIZE is the size of a
   table that fits in registers; the whole table is read. */
#ifdef __AVX512F__
#define BC_TABLE_SIZE 64
static inline void bc_add_table_values(
    const double *table, const uint16_t *at, double *sums, int n) {
    __m512d registers[8], values[4];
    for (int j = 0; j < 8; j++) registers[j] = _mm512_loadu_pd(table + 8 * j);
    for (int i = 0; i < n; i += 8) {
        __m512i offsets = _mm512_cvtepu16_epi64(bc_load_pair(at + i));
        __mmask8 odd = _mm512_test_epi64_mask(offsets, _mm512_set1_epi64(16));
        __mmask8 high = _mm512_test_epi64_mask(offsets, _mm512_set1_epi64(32));
        for (int j = 0; j < 4; j++)
            values[j] = _mm512_permutex2var_pd(registers[2 * j], offsets, registers[2 * j + 1]);
        for (int j = 0; j < 2; j++)
            values[j] = _mm512_mask_blend_pd(odd, values[2 * j], values[2 * j + 1]);
        values[0] = _mm512_mask_blend_pd(high, values[0], values[1]);
        _mm512_storeu_pd(sums + i, _mm512_add_pd(_mm512_loadu_pd(sums + i), values[0]));
    }
}
#else
#define BC_TABLE_SIZE 0
static inline void bc_add_table_values(
    const double *table, const uint16_t *at, double *sums, int n) {
    for (int i = 0; i < n; i++) sums[i] += table[at[i]];
}
#endif

/* 0 for the baseline, 1 for x86-64-v3 (AVX2), 2 for x86-64-v4 (AVX-512). */
static inline int bc_detect_isa(void) {
#ifdef BC_BASELINE_ONLY
    return 0;
#elif defined(_WIN32)
    if (!IsProcessorFeaturePresent(BC_PF_AVX2)) return 0;
    return 1 + !!IsProcessorFeaturePresent(BC_PF_AVX512F);
#else
#define BC_HAS __builtin_cpu_supports
    if (!(BC_HAS("avx2") && BC_HAS("bmi") && BC_HAS("bmi2") && BC_HAS("fma"))) return 0;
    return 1 + (BC_HAS("avx512f") && BC_HAS("avx512bw") && BC_HAS("avx512cd") &&
                BC_HAS("avx512dq") && BC_HAS("avx512vl"));
#endif
}

#endif
