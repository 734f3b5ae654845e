/* Vector primitives on GCC/Clang vector extensions; vector.pxd documents them.
 *
 * NK_BYTES (16, 32 or 64) is the width of a vector and NK_TILES turns on AMX. Each primitive has
 * an x86 form and a portable one, lane by lane. Other processors use the portable forms, and so
 * does NK_PORTABLE, which lets any machine run the kernels of any level.
 */
#ifndef NEARKIN_VECTOR_H
#define NEARKIN_VECTOR_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifndef NK_BYTES
#define NK_BYTES 16
#endif
#ifndef NK_TILES
#define NK_TILES 0
#endif

#if defined(__SSE4_2__) && !defined(NK_PORTABLE)
#include <immintrin.h>
#define NK_X86 NK_BYTES
#define NK_EITHER(x86, ...) x86;
#else
#define NK_X86 0
#define NK_EITHER(x86, ...) __VA_ARGS__
#endif

/* NK_MM names an intrinsic at this width. */
#if NK_X86 == 64
#define NK_MM(name) _mm512_##name
typedef __m512i nk_int; typedef __m512 nk_float; typedef __m512d nk_double;
#elif NK_X86 == 32
#define NK_MM(name) _mm256_##name
typedef __m256i nk_int; typedef __m256 nk_float; typedef __m256d nk_double;
#elif NK_X86 == 16
#define NK_MM(name) _mm_##name
typedef __m128i nk_int; typedef __m128 nk_float; typedef __m128d nk_double;
#endif

#define NK_INLINE static inline __attribute__((always_inline, unused))
#define NK_COUNT(v) ((int)(sizeof(v) / sizeof((v)[0])))
#define NK_EACH(v) for (int i = 0; i < NK_COUNT(v); i++)
#define NK_LANES(V, ...) V r; NK_EACH(r) r[i] = (__VA_ARGS__); return r;
#define NK_CLAMP(x, low, high) ((x) < (low) ? (low) : (x) > (high) ? (high) : (x))

#define NK_TYPE(T, S) \
    typedef S v##T __attribute__((vector_size(NK_BYTES))); \
    typedef S nk_loose_##T __attribute__((vector_size(NK_BYTES), aligned(1), may_alias)); \
    NK_INLINE v##T nk_load_##T(const S *p) { return *(const nk_loose_##T *)p; } \
    NK_INLINE void nk_store_##T(S *p, v##T v) { *(nk_loose_##T *)p = v; } \
    NK_INLINE v##T nk_splat_##T(S x) { return x - (v##T){0}; } \
    NK_INLINE v##T nk_iota_##T(void) { NK_LANES(v##T, (S)i) } \
    NK_INLINE S nk_lane_##T(v##T v, int i) { return v[i]; }
NK_TYPE(i8, int8_t) NK_TYPE(u8, uint8_t) NK_TYPE(i16, int16_t) NK_TYPE(u16, uint16_t)
NK_TYPE(i32, int32_t) NK_TYPE(u32, uint32_t) NK_TYPE(i64, int64_t) NK_TYPE(u64, uint64_t)
NK_TYPE(f32, float) NK_TYPE(f64, double)

/* GCC takes a function that only prefetches to have no effect, and drops the calls of it. */
NK_INLINE void nk_prefetch(const void *p) { __builtin_prefetch(p); __asm__ volatile(""); }

/* ---- Comparing, choosing and moving lanes ---- */

#if defined(__clang__) && NK_X86 == 64
#define NK_PERMUTE(N, a, b, from) _mm512_permutex2var_epi##N((nk_int)a, (nk_int)from, (nk_int)b)
#define NK_SHUFFLE(V, a, b, from) return (V)( \
    sizeof(a[0]) == 1 ? NK_PERMUTE(8, a, b, from) : sizeof(a[0]) == 2 ? NK_PERMUTE(16, a, b, from) : \
    sizeof(a[0]) == 4 ? NK_PERMUTE(32, a, b, from) : NK_PERMUTE(64, a, b, from));
#elif defined(__clang__) /* It has no builtin for sources that are not literals. */
#define NK_SHUFFLE(V, a, b, from) \
    NK_LANES(V, (from[i] & NK_COUNT(a) ? b : a)[from[i] & (NK_COUNT(a) - 1)])
#else
#define NK_SHUFFLE(V, a, b, from) return __builtin_shuffle(a, b, from);
#endif
#define NK_MOVE(T, M, name, source) NK_INLINE v##T nk_##name##_##T(v##T a, v##T b) { \
    const v##M at = nk_iota_##M(); const int n = NK_COUNT(a); (void)n; \
    const v##M from = source; NK_SHUFFLE(v##T, a, b, from) }
#define NK_COMMON(T, M) \
    NK_INLINE v##M nk_less_##T(v##T a, v##T b) { return (v##M)(a < b); } \
    NK_INLINE v##M nk_at_most_##T(v##T a, v##T b) { return (v##M)(a <= b); } \
    NK_INLINE v##M nk_equal_##T(v##T a, v##T b) { return (v##M)(a == b); } \
    NK_INLINE v##T nk_select_##T(v##M mask, v##T yes, v##T no) { \
        return (v##T)((mask & (v##M)yes) | (~mask & (v##M)no)); } \
    NK_INLINE v##T nk_shuffle_##T(v##T a, v##T b, v##M from) { NK_SHUFFLE(v##T, a, b, from) } \
    NK_INLINE v##T nk_permute_##T(v##T a, v##M from) { return nk_shuffle_##T(a, a, from); } \
    NK_MOVE(T, M, evens, at + at) \
    NK_MOVE(T, M, odds, at + at + 1) \
    NK_MOVE(T, M, zip_low, (at >> 1) + (at & 1) * nk_splat_##M(n)) \
    NK_MOVE(T, M, zip_high, (at >> 1) + (at & 1) * nk_splat_##M(n) + nk_splat_##M(n / 2))
NK_COMMON(i8, i8) NK_COMMON(u8, i8) NK_COMMON(i16, i16) NK_COMMON(u16, i16)
NK_COMMON(i32, i32) NK_COMMON(u32, i32) NK_COMMON(i64, i64) NK_COMMON(u64, i64)
NK_COMMON(f32, i32) NK_COMMON(f64, i64)

#if NK_X86 == 64
#define NK_BITS_8 _mm512_movepi8_mask((nk_int)m)
#define NK_BITS_16 _mm512_movepi16_mask((nk_int)m)
#define NK_BITS_32 _mm512_movepi32_mask((nk_int)m)
#define NK_BITS_64 _mm512_movepi64_mask((nk_int)m)
#else
#define NK_BITS_8 (uint32_t)NK_MM(movemask_epi8)((nk_int)m)
#define NK_BITS_16 nk_bits_i8(nk_odds_i8((vi8)m, nk_splat_i8(0)))
#define NK_BITS_32 (uint32_t)NK_MM(movemask_ps)((nk_float)m)
#define NK_BITS_64 (uint32_t)NK_MM(movemask_pd)((nk_double)m)
#endif
#define NK_BITS(N) NK_INLINE uint64_t nk_bits_i##N(vi##N m) { NK_EITHER(return NK_BITS_##N, \
    uint64_t r = 0; NK_EACH(m) r |= (uint64_t)(m[i] < 0) << i; return r;) }
NK_BITS(8) NK_BITS(16) NK_BITS(32) NK_BITS(64)

NK_INLINE uint64_t nk_at_most_bits_f32(vf32 a, vf32 b) {
#if NK_X86 == 64
    return _mm512_cmp_ps_mask((nk_float)a, (nk_float)b, _CMP_LE_OQ);
#else
    return nk_bits_i32(nk_at_most_f32(a, b));
#endif
}

NK_INLINE vi32 nk_compress_i32(vi32 a, uint64_t bits) {
#if NK_X86 == 64 /* The form that zeroes has a false dependency on AMD. */
    return (vi32)_mm512_mask_compress_epi32((nk_int)a, (__mmask16)bits, (nk_int)a);
#else
    vi32 r = a; int kept = 0; NK_EACH(a) if (bits >> i & 1) r[kept++] = a[i]; return r;
#endif
}

/* ---- Arithmetic that has no operator ---- */

#define NK_UNARY(R, name, A, X, x86, ...) NK_INLINE R nk_##name(A a) { \
    NK_EITHER(return (R)NK_MM(x86)((X)a), NK_LANES(R, __VA_ARGS__)) }
#define NK_BINARY(R, name, A, B, X, x86, ...) NK_INLINE R nk_##name(A a, B b) { \
    NK_EITHER(return (R)NK_MM(x86)((X)a, (X)b), NK_LANES(R, __VA_ARGS__)) }
#define NK_FOLD(T, S, M, name, combine) NK_INLINE S nk_##name##_##T(v##T a) { \
    _Pragma("GCC unroll 6") for (int step = NK_COUNT(a) / 2; step; step /= 2) { \
        const v##T b = nk_permute_##T(a, nk_iota_##M() ^ nk_splat_##M(step)); a = combine; } \
    return a[0]; }
#define NK_ORDERED(T, S, M, X, suffix) \
    NK_BINARY(v##T, min_##T, v##T, v##T, X, min_##suffix, a[i] < b[i] ? a[i] : b[i]) \
    NK_BINARY(v##T, max_##T, v##T, v##T, X, max_##suffix, a[i] > b[i] ? a[i] : b[i]) \
    NK_FOLD(T, S, M, lowest, nk_min_##T(a, b)) NK_FOLD(T, S, M, highest, nk_max_##T(a, b)) \
    NK_FOLD(T, S, M, sum, a + b)
NK_ORDERED(i8, int8_t, i8, nk_int, epi8) NK_ORDERED(u8, uint8_t, i8, nk_int, epu8)
NK_ORDERED(i16, int16_t, i16, nk_int, epi16) NK_ORDERED(u16, uint16_t, i16, nk_int, epu16)
NK_ORDERED(i32, int32_t, i32, nk_int, epi32) NK_ORDERED(u32, uint32_t, i32, nk_int, epu32)
NK_ORDERED(f32, float, i32, nk_float, ps) NK_ORDERED(f64, double, i64, nk_double, pd)
NK_FOLD(i64, int64_t, i64, sum, a + b)

#define NK_SATURATING(T, suffix, low, high) \
    NK_BINARY(v##T, add_sat_##T, v##T, v##T, nk_int, adds_##suffix, NK_CLAMP(a[i] + b[i], low, high)) \
    NK_BINARY(v##T, sub_sat_##T, v##T, v##T, nk_int, subs_##suffix, NK_CLAMP(a[i] - b[i], low, high))
NK_SATURATING(u8, epu8, 0, 255) NK_SATURATING(i16, epi16, -32768, 32767) NK_SATURATING(u16, epu16, 0, 65535)

NK_UNARY(vi8, abs_i8, vi8, nk_int, abs_epi8, a[i] < 0 ? -a[i] : a[i])
NK_UNARY(vi16, abs_i16, vi16, nk_int, abs_epi16, a[i] < 0 ? -a[i] : a[i])
NK_UNARY(vi32, abs_i32, vi32, nk_int, abs_epi32, a[i] < 0 ? -a[i] : a[i])
NK_UNARY(vf32, sqrt_f32, vf32, nk_float, sqrt_ps, sqrtf(a[i]))
NK_UNARY(vf64, sqrt_f64, vf64, nk_double, sqrt_pd, sqrt(a[i]))
NK_UNARY(vf32, floor_f32, vf32, nk_float, floor_ps, floorf(a[i]))
NK_UNARY(vi32, round_f32, vf32, nk_float, cvtps_epi32, (int32_t)lrintf(a[i]))
NK_INLINE vf32 nk_abs_f32(vf32 a) { return (vf32)((vi32)a & INT32_MAX); }
NK_INLINE vf64 nk_abs_f64(vf64 a) { return (vf64)((vi64)a & INT64_MAX); }
NK_INLINE vi32 nk_truncate_f32(vf32 a) { return __builtin_convertvector(a, vi32); }
NK_INLINE vf32 nk_to_f32(vi32 a) { return __builtin_convertvector(a, vf32); }

NK_BINARY(vu8, average_u8, vu8, vu8, nk_int, avg_epu8, (a[i] + b[i] + 1) >> 1)
NK_BINARY(vu16, average_u16, vu16, vu16, nk_int, avg_epu16, (a[i] + b[i] + 1) >> 1)
NK_BINARY(vi16, mul_q15_i16, vi16, vi16, nk_int, mulhrs_epi16, (a[i] * b[i] + 0x4000) >> 15)
NK_BINARY(vi16, mul_high_i16, vi16, vi16, nk_int, mulhi_epi16, (a[i] * b[i]) >> 16)
NK_BINARY(vu16, mul_high_u16, vu16, vu16, nk_int, mulhi_epu16, ((uint32_t)a[i] * b[i]) >> 16)
NK_BINARY(vi32, dot2_i16, vi16, vi16, nk_int, madd_epi16,
          (uint32_t)(a[2 * i] * b[2 * i]) + (uint32_t)(a[2 * i + 1] * b[2 * i + 1]))
NK_BINARY(vi16, dot2_sat_u8, vu8, vi8, nk_int, maddubs_epi16,
          NK_CLAMP(a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1], -32768, 32767))
NK_BINARY(vu8, lookup16, vu8, vu8, nk_int, shuffle_epi8, b[i] & 128 ? 0 : a[(i & ~15) + (b[i] & 15)])

NK_INLINE vi64 nk_abs_diff8_u8(vu8 a, vu8 b) {
    NK_EITHER(return (vi64)NK_MM(sad_epu8)((nk_int)a, (nk_int)b),
              vi64 r = {0}; NK_EACH(a) r[i / 8] += a[i] > b[i] ? a[i] - b[i] : b[i] - a[i]; return r;)
}

NK_INLINE vi32 nk_dot4_u8(vi32 sum, vu8 a, vi8 b) {
#if NK_X86 == 64
    return (vi32)_mm512_dpbusd_epi32((nk_int)sum, (nk_int)a, (nk_int)b);
#else
    const vi16 even = (vi16)((vu16)b << 8) >> 8, odd = (vi16)b >> 8;
    return sum + nk_dot2_i16((vi16)a & 255, even) + nk_dot2_i16((vi16)((vu16)a >> 8), odd);
#endif
}

NK_INLINE vu8 nk_repeat16(const uint8_t *p) {
#if NK_X86 == 64
    return (vu8)_mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)p));
#elif NK_X86 == 32
    return (vu8)_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)p));
#else
    NK_LANES(vu8, p[i & 15])
#endif
}

NK_INLINE vi32 nk_repeat4(const void *p) { int32_t x; memcpy(&x, p, 4); return nk_splat_i32(x); }

NK_INLINE vu8 nk_popcount_u8(vu8 a) {
    static const uint8_t ones[16] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
    const vu8 table = nk_repeat16(ones);
    return nk_lookup16(table, a & 15) + nk_lookup16(table, (vu8)((vu16)a >> 4) & 15);
}

NK_INLINE vi32 nk_popcount_u32(vu32 a) {
#if NK_X86 == 64
    return (vi32)_mm512_popcnt_epi32((nk_int)a);
#else
    return nk_dot2_i16(nk_dot2_sat_u8(nk_popcount_u8((vu8)a), nk_splat_i8(1)), nk_splat_i16(1));
#endif
}

/* ---- Loads and stores that change the lane type ---- */

#if NK_X86 == 64
#define NK_PART_2(p) _mm256_loadu_si256((const __m256i *)(p))
#define NK_PART_4(p) _mm_loadu_si128((const __m128i *)(p))
#elif NK_X86 == 32
#define NK_PART_2(p) _mm_loadu_si128((const __m128i *)(p))
#define NK_PART_4(p) _mm_loadl_epi64((const __m128i *)(p))
#else
#define NK_PART_2(p) _mm_loadl_epi64((const __m128i *)(p))
#define NK_PART_4(p) (__m128i)nk_repeat4(p)
#endif
#define NK_WIDEN(F, S, T, x86, ratio) NK_INLINE v##T nk_load_##F##_##T(const S *p) { \
    NK_EITHER(return (v##T)NK_MM(x86)(NK_PART_##ratio(p)), NK_LANES(v##T, p[i])) }
NK_WIDEN(u8, uint8_t, i16, cvtepu8_epi16, 2) NK_WIDEN(i8, int8_t, i16, cvtepi8_epi16, 2)
NK_WIDEN(u8, uint8_t, i32, cvtepu8_epi32, 4) NK_WIDEN(i8, int8_t, i32, cvtepi8_epi32, 4)
NK_WIDEN(u16, uint16_t, i32, cvtepu16_epi32, 2) NK_WIDEN(i16, int16_t, i32, cvtepi16_epi32, 2)
NK_INLINE vf64 nk_load_f32_f64(const float *p) { NK_LANES(vf64, p[i]) }

NK_INLINE vf32 nk_load_f16_f32(const uint16_t *p) {
#if NK_X86 >= 32
    return (vf32)NK_MM(cvtph_ps)(NK_PART_2(p));
#else /* Finite values only: the product moves the exponent's bias from 15 to 127. */
    const vu32 half = (vu32)nk_load_u16_i32(p);
    return (vf32)((vu32)((vf32)((half & 0x7fff) << 13) * 0x1p112f) | (half & 0x8000) << 16);
#endif
}

/* The x86 packs work within blocks of 16 bytes; taking alternate quadwords restores the order. */
#define NK_PACK(F, T, x86, low, high) NK_INLINE v##T nk_pack_##F##_##T(v##F a, v##F b) { \
    NK_EITHER(const vi64 at = nk_iota_i64() * 2; const int n = NK_COUNT(at); \
              return (v##T)nk_permute_i64((vi64)NK_MM(x86)((nk_int)a, (nk_int)b), at % n + at / n), \
              NK_LANES(v##T, NK_CLAMP((i < NK_COUNT(a) ? a : b)[i % NK_COUNT(a)], low, high))) }
NK_PACK(i32, i16, packs_epi32, -32768, 32767) NK_PACK(i32, u16, packus_epi32, 0, 65535)
NK_PACK(i16, i8, packs_epi16, -128, 127) NK_PACK(i16, u8, packus_epi16, 0, 255)
#define NK_NARROW(F, T, S, packed) NK_INLINE void nk_store_##F##_##T(S *p, v##F a) { \
    const v##T r = packed; memcpy(p, &r, NK_COUNT(a) * sizeof(S)); }
NK_NARROW(i32, i16, int16_t, nk_pack_i32_i16(a, a)) NK_NARROW(i32, u16, uint16_t, nk_pack_i32_u16(a, a))
NK_NARROW(i16, u8, uint8_t, nk_pack_i16_u8(a, a))
NK_NARROW(i32, u8, uint8_t, nk_pack_i16_u8(nk_pack_i32_i16(a, a), nk_splat_i16(0)))

NK_INLINE vi32 nk_gather_i32(const int32_t *p, vi32 at) {
#if NK_X86 == 64
    return (vi32)_mm512_i32gather_epi32((nk_int)at, p, 4);
#elif NK_X86 == 32
    return (vi32)_mm256_i32gather_epi32(p, (nk_int)at, 4);
#else
    vi32 r; NK_EACH(r) { int32_t x; memcpy(&x, p + at[i], 4); r[i] = x; } return r;
#endif
}
NK_INLINE vf32 nk_gather_f32(const float *p, vi32 at) { return (vf32)nk_gather_i32((const int32_t *)p, at); }

/* Lanes from `stride`-spaced pieces of `size` bytes, such as the rows of a patch. */
NK_INLINE vu8 nk_load_pieces(const uint8_t *p, int64_t stride, int size) {
    vu8 r;
    _Pragma("GCC unroll 16") for (int i = 0; i < NK_BYTES / size; i++)
        memcpy((uint8_t *)&r + i * size, p + i * stride, size);
    return r;
}

/* Four floats at every level, for scattered sums into short rows. */
typedef float f32x4 __attribute__((vector_size(16)));
NK_INLINE f32x4 nk_load_f32x4(const float *p) { f32x4 r; memcpy(&r, p, 16); return r; }
NK_INLINE void nk_store_f32x4(float *p, f32x4 v) { memcpy(p, &v, 16); }
NK_INLINE f32x4 nk_splat_f32x4(float x) { return (f32x4){x, x, x, x}; }

/* ---- Tiles: 16 rows of 64 bytes, in registers 0 to 7 ---- */

#if NK_TILES && NK_X86
NK_INLINE void nk_tiles_begin(void) {
    static const struct { uint8_t palette, reserved[15]; uint16_t bytes[16]; uint8_t rows[16]; } shape = {
        1, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    _tile_loadconfig(&shape);
}
#define nk_tiles_end() _tile_release()
#define nk_tile_zero(t) _tile_zero(t)
/* GCC's tile load does not tell the optimiser that it reads memory. */
#define nk_tile_load(t, p, stride) do { __asm__ volatile("" ::: "memory"); _tile_loadd(t, p, stride); } while (0)
#define nk_tile_store(t, p, stride) _tile_stored(t, p, stride)
#define nk_tile_dot_u8_i8(sum, a, b) _tile_dpbusd(sum, a, b)
#define nk_tile_dot_i8_u8(sum, a, b) _tile_dpbsud(sum, a, b)
#else
static __thread __attribute__((unused)) union { uint8_t u8[16][64]; int8_t i8[16][64]; int32_t i32[16][16]; } nk_tile[8];
#define nk_tiles_begin() ((void)0)
#define nk_tiles_end() ((void)0)
#define nk_tile_zero(t) memset(&nk_tile[t], 0, 1024)
NK_INLINE void nk_tile_load(int t, const void *p, int64_t stride) {
    for (int r = 0; r < 16; r++) memcpy(nk_tile[t].u8[r], (const char *)p + r * stride, 64);
}
NK_INLINE void nk_tile_store(int t, void *p, int64_t stride) {
    for (int r = 0; r < 16; r++) memcpy((char *)p + r * stride, nk_tile[t].u8[r], 64);
}
#define NK_TILE_DOT(A, B) NK_INLINE void nk_tile_dot_##A##_##B(int sum, int a, int b) { \
    for (int r = 0; r < 16; r++) for (int k = 0; k < 64; k++) for (int c = 0; c < 16; c++) \
        nk_tile[sum].i32[r][c] += nk_tile[a].A[r][k] * nk_tile[b].B[k / 4][4 * c + k % 4]; }
NK_TILE_DOT(u8, i8) NK_TILE_DOT(i8, u8)
#endif

/* ---- The highest level that this processor and system run: 0 base, 1 AVX2, 2 AVX-512, 3 AMX ---- */

#ifdef NK_WANT_CPU_LEVEL
#ifdef NK_PORTABLE
static int nk_cpu_level(void) { return 3; }
#elif defined(__x86_64__)
#include <cpuid.h>
#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#define NK_TILES_GRANTED (syscall(SYS_arch_prctl, 0x1023, 18) == 0) /* ARCH_REQ_XCOMP_PERM, tile data */
#else
#define NK_TILES_GRANTED 0
#endif
#define NK_HAS(word, bits) (((word) & (bits)) == (bits))
static int nk_cpu_level(void) {
    unsigned a, b, c, d, saved;
    __cpuid(1, a, b, c, d);
    if (!NK_HAS(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return 0;
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0)); /* which registers the system saves */
    if (!NK_HAS(saved, 0x6u) || !__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 0;
    if (!NK_HAS(b, bit_AVX2 | bit_BMI | bit_BMI2)) return 0;
    if (!NK_HAS(saved, 0xe0u) || !NK_HAS(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL) ||
        !NK_HAS(c, bit_AVX512VBMI | bit_AVX512VNNI | bit_AVX512VPOPCNTDQ)) return 1;
    return NK_HAS(d, 3u << 24) && NK_HAS(saved, 3u << 17) && NK_TILES_GRANTED ? 3 : 2; /* TILE, INT8 */
}
#else
static int nk_cpu_level(void) { return 0; }
#endif
#endif

#endif
