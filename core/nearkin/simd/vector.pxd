# Vectors as wide as the level being compiled: 16, 32 or 64 bytes.
#
# The types are declared as scalars so that Cython's + - * / & | ^ ~ << >> work on them, lane by
# lane; a * b + c becomes a fused multiply-add where the level has one. A cast between two vector
# types keeps the bits. Compare with less_* and its kin, never with < or ==, and give every
# vector variable a cdef type.

from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)


cdef extern from "nearkin/simd/vector.h" nogil:
    # Lanes in a vector, by their size in bits.
    enum:
        LANES8 "NK_BYTES"
        LANES16 "(NK_BYTES / 2)"
        LANES32 "(NK_BYTES / 4)"
        LANES64 "(NK_BYTES / 8)"
        HAS_TILES "NK_TILES"

    ctypedef int vi8
    ctypedef int vu8
    ctypedef int vi16
    ctypedef int vu16
    ctypedef int vi32
    ctypedef int vu32
    ctypedef int vi64
    ctypedef int vu64
    ctypedef float vf32
    ctypedef float vf64
    ctypedef float f32x4

    int popcount "__builtin_popcountll"(uint64_t bits)
    int lowest_bit "__builtin_ctzll"(uint64_t nonzero_bits)
    void prefetch "nk_prefetch"(const void* p)

    # Loads and stores need no alignment. Iota is 0, 1, 2, ...
    vi8 load_i8 "nk_load_i8"(const int8_t* p)
    vu8 load_u8 "nk_load_u8"(const uint8_t* p)
    vi16 load_i16 "nk_load_i16"(const int16_t* p)
    vu16 load_u16 "nk_load_u16"(const uint16_t* p)
    vi32 load_i32 "nk_load_i32"(const int32_t* p)
    vu32 load_u32 "nk_load_u32"(const uint32_t* p)
    vi64 load_i64 "nk_load_i64"(const int64_t* p)
    vu64 load_u64 "nk_load_u64"(const uint64_t* p)
    vf32 load_f32 "nk_load_f32"(const float* p)
    vf64 load_f64 "nk_load_f64"(const double* p)
    void store_i8 "nk_store_i8"(int8_t* p, vi8 v)
    void store_u8 "nk_store_u8"(uint8_t* p, vu8 v)
    void store_i16 "nk_store_i16"(int16_t* p, vi16 v)
    void store_u16 "nk_store_u16"(uint16_t* p, vu16 v)
    void store_i32 "nk_store_i32"(int32_t* p, vi32 v)
    void store_u32 "nk_store_u32"(uint32_t* p, vu32 v)
    void store_i64 "nk_store_i64"(int64_t* p, vi64 v)
    void store_u64 "nk_store_u64"(uint64_t* p, vu64 v)
    void store_f32 "nk_store_f32"(float* p, vf32 v)
    void store_f64 "nk_store_f64"(double* p, vf64 v)
    vi8 splat_i8 "nk_splat_i8"(int8_t x)
    vu8 splat_u8 "nk_splat_u8"(uint8_t x)
    vi16 splat_i16 "nk_splat_i16"(int16_t x)
    vu16 splat_u16 "nk_splat_u16"(uint16_t x)
    vi32 splat_i32 "nk_splat_i32"(int32_t x)
    vu32 splat_u32 "nk_splat_u32"(uint32_t x)
    vi64 splat_i64 "nk_splat_i64"(int64_t x)
    vu64 splat_u64 "nk_splat_u64"(uint64_t x)
    vf32 splat_f32 "nk_splat_f32"(float x)
    vf64 splat_f64 "nk_splat_f64"(double x)
    vi8 iota_i8 "nk_iota_i8"()
    vi16 iota_i16 "nk_iota_i16"()
    vi32 iota_i32 "nk_iota_i32"()
    vi64 iota_i64 "nk_iota_i64"()
    vf32 iota_f32 "nk_iota_f32"()
    int16_t lane_i16 "nk_lane_i16"(vi16 v, int i)
    int32_t lane_i32 "nk_lane_i32"(vi32 v, int i)
    uint32_t lane_u32 "nk_lane_u32"(vu32 v, int i)
    int64_t lane_i64 "nk_lane_i64"(vi64 v, int i)
    float lane_f32 "nk_lane_f32"(vf32 v, int i)
    double lane_f64 "nk_lane_f64"(vf64 v, int i)

    # Comparisons give masks: -1 in the lanes where they hold, else 0.
    vi8 less_u8 "nk_less_u8"(vu8 a, vu8 b)
    vi16 less_i16 "nk_less_i16"(vi16 a, vi16 b)
    vi16 less_u16 "nk_less_u16"(vu16 a, vu16 b)
    vi32 less_i32 "nk_less_i32"(vi32 a, vi32 b)
    vi32 less_u32 "nk_less_u32"(vu32 a, vu32 b)
    vi64 less_i64 "nk_less_i64"(vi64 a, vi64 b)
    vi32 less_f32 "nk_less_f32"(vf32 a, vf32 b)
    vi64 less_f64 "nk_less_f64"(vf64 a, vf64 b)
    vi8 at_most_u8 "nk_at_most_u8"(vu8 a, vu8 b)
    vi16 at_most_i16 "nk_at_most_i16"(vi16 a, vi16 b)
    vi16 at_most_u16 "nk_at_most_u16"(vu16 a, vu16 b)
    vi32 at_most_i32 "nk_at_most_i32"(vi32 a, vi32 b)
    vi32 at_most_u32 "nk_at_most_u32"(vu32 a, vu32 b)
    vi64 at_most_i64 "nk_at_most_i64"(vi64 a, vi64 b)
    vi32 at_most_f32 "nk_at_most_f32"(vf32 a, vf32 b)
    vi64 at_most_f64 "nk_at_most_f64"(vf64 a, vf64 b)
    vi8 equal_u8 "nk_equal_u8"(vu8 a, vu8 b)
    vi16 equal_i16 "nk_equal_i16"(vi16 a, vi16 b)
    vi16 equal_u16 "nk_equal_u16"(vu16 a, vu16 b)
    vi32 equal_i32 "nk_equal_i32"(vi32 a, vi32 b)
    vi32 equal_u32 "nk_equal_u32"(vu32 a, vu32 b)
    vi64 equal_i64 "nk_equal_i64"(vi64 a, vi64 b)
    vi32 equal_f32 "nk_equal_f32"(vf32 a, vf32 b)
    vi64 equal_f64 "nk_equal_f64"(vf64 a, vf64 b)
    vu8 select_u8 "nk_select_u8"(vi8 mask, vu8 yes, vu8 no)
    vi16 select_i16 "nk_select_i16"(vi16 mask, vi16 yes, vi16 no)
    vu16 select_u16 "nk_select_u16"(vi16 mask, vu16 yes, vu16 no)
    vi32 select_i32 "nk_select_i32"(vi32 mask, vi32 yes, vi32 no)
    vu32 select_u32 "nk_select_u32"(vi32 mask, vu32 yes, vu32 no)
    vi64 select_i64 "nk_select_i64"(vi64 mask, vi64 yes, vi64 no)
    vf32 select_f32 "nk_select_f32"(vi32 mask, vf32 yes, vf32 no)
    vf64 select_f64 "nk_select_f64"(vi64 mask, vf64 yes, vf64 no)

    # Bit i is the sign of lane i.
    uint64_t bits_i8 "nk_bits_i8"(vi8 mask)
    uint64_t bits_i16 "nk_bits_i16"(vi16 mask)
    uint64_t bits_i32 "nk_bits_i32"(vi32 mask)
    uint64_t bits_i64 "nk_bits_i64"(vi64 mask)
    uint64_t at_most_bits_f32 "nk_at_most_bits_f32"(vf32 a, vf32 b)

    # The lanes whose bits are set overwrite the first ones, in order. Fast from AVX-512 up.
    vi32 compress_i32 "nk_compress_i32"(vi32 a, uint64_t bits)

    # Lane i of the result is lane source[i] of a, or of a followed by b, wrapping round.
    # These are fast where the compiler can work the sources out, and on 32-bit lanes.
    vu8 permute_u8 "nk_permute_u8"(vu8 a, vi8 source)
    vi16 permute_i16 "nk_permute_i16"(vi16 a, vi16 source)
    vi32 permute_i32 "nk_permute_i32"(vi32 a, vi32 source)
    vi64 permute_i64 "nk_permute_i64"(vi64 a, vi64 source)
    vf32 permute_f32 "nk_permute_f32"(vf32 a, vi32 source)
    vu8 shuffle_u8 "nk_shuffle_u8"(vu8 a, vu8 b, vi8 source)
    vi16 shuffle_i16 "nk_shuffle_i16"(vi16 a, vi16 b, vi16 source)
    vi32 shuffle_i32 "nk_shuffle_i32"(vi32 a, vi32 b, vi32 source)
    vi64 shuffle_i64 "nk_shuffle_i64"(vi64 a, vi64 b, vi64 source)
    vf32 shuffle_f32 "nk_shuffle_f32"(vf32 a, vf32 b, vi32 source)

    # Evens and odds split a followed by b; the zips interleave their low or high halves.
    vu8 evens_u8 "nk_evens_u8"(vu8 a, vu8 b)
    vi16 evens_i16 "nk_evens_i16"(vi16 a, vi16 b)
    vi32 evens_i32 "nk_evens_i32"(vi32 a, vi32 b)
    vi64 evens_i64 "nk_evens_i64"(vi64 a, vi64 b)
    vf32 evens_f32 "nk_evens_f32"(vf32 a, vf32 b)
    vu8 odds_u8 "nk_odds_u8"(vu8 a, vu8 b)
    vi16 odds_i16 "nk_odds_i16"(vi16 a, vi16 b)
    vi32 odds_i32 "nk_odds_i32"(vi32 a, vi32 b)
    vi64 odds_i64 "nk_odds_i64"(vi64 a, vi64 b)
    vf32 odds_f32 "nk_odds_f32"(vf32 a, vf32 b)
    vu8 zip_low_u8 "nk_zip_low_u8"(vu8 a, vu8 b)
    vi16 zip_low_i16 "nk_zip_low_i16"(vi16 a, vi16 b)
    vi32 zip_low_i32 "nk_zip_low_i32"(vi32 a, vi32 b)
    vi64 zip_low_i64 "nk_zip_low_i64"(vi64 a, vi64 b)
    vf32 zip_low_f32 "nk_zip_low_f32"(vf32 a, vf32 b)
    vu8 zip_high_u8 "nk_zip_high_u8"(vu8 a, vu8 b)
    vi16 zip_high_i16 "nk_zip_high_i16"(vi16 a, vi16 b)
    vi32 zip_high_i32 "nk_zip_high_i32"(vi32 a, vi32 b)
    vi64 zip_high_i64 "nk_zip_high_i64"(vi64 a, vi64 b)
    vf32 zip_high_f32 "nk_zip_high_f32"(vf32 a, vf32 b)

    # Lane by lane.
    vi8 min_i8 "nk_min_i8"(vi8 a, vi8 b)
    vu8 min_u8 "nk_min_u8"(vu8 a, vu8 b)
    vi16 min_i16 "nk_min_i16"(vi16 a, vi16 b)
    vu16 min_u16 "nk_min_u16"(vu16 a, vu16 b)
    vi32 min_i32 "nk_min_i32"(vi32 a, vi32 b)
    vu32 min_u32 "nk_min_u32"(vu32 a, vu32 b)
    vf32 min_f32 "nk_min_f32"(vf32 a, vf32 b)
    vf64 min_f64 "nk_min_f64"(vf64 a, vf64 b)
    vi8 max_i8 "nk_max_i8"(vi8 a, vi8 b)
    vu8 max_u8 "nk_max_u8"(vu8 a, vu8 b)
    vi16 max_i16 "nk_max_i16"(vi16 a, vi16 b)
    vu16 max_u16 "nk_max_u16"(vu16 a, vu16 b)
    vi32 max_i32 "nk_max_i32"(vi32 a, vi32 b)
    vu32 max_u32 "nk_max_u32"(vu32 a, vu32 b)
    vf32 max_f32 "nk_max_f32"(vf32 a, vf32 b)
    vf64 max_f64 "nk_max_f64"(vf64 a, vf64 b)
    vu8 add_sat_u8 "nk_add_sat_u8"(vu8 a, vu8 b)
    vi16 add_sat_i16 "nk_add_sat_i16"(vi16 a, vi16 b)
    vu16 add_sat_u16 "nk_add_sat_u16"(vu16 a, vu16 b)
    vu8 sub_sat_u8 "nk_sub_sat_u8"(vu8 a, vu8 b)
    vi16 sub_sat_i16 "nk_sub_sat_i16"(vi16 a, vi16 b)
    vu16 sub_sat_u16 "nk_sub_sat_u16"(vu16 a, vu16 b)
    vu8 average_u8 "nk_average_u8"(vu8 a, vu8 b)
    vu16 average_u16 "nk_average_u16"(vu16 a, vu16 b)
    vi8 abs_i8 "nk_abs_i8"(vi8 a)
    vi16 abs_i16 "nk_abs_i16"(vi16 a)
    vi32 abs_i32 "nk_abs_i32"(vi32 a)
    vf32 abs_f32 "nk_abs_f32"(vf32 a)
    vf64 abs_f64 "nk_abs_f64"(vf64 a)
    vf32 sqrt_f32 "nk_sqrt_f32"(vf32 a)
    vf64 sqrt_f64 "nk_sqrt_f64"(vf64 a)
    vf32 floor_f32 "nk_floor_f32"(vf32 a)
    vi32 round_f32 "nk_round_f32"(vf32 a)
    vi32 truncate_f32 "nk_truncate_f32"(vf32 a)
    vf32 to_f32 "nk_to_f32"(vi32 a)
    vu8 popcount_u8 "nk_popcount_u8"(vu8 a)
    vi32 popcount_u32 "nk_popcount_u32"(vu32 a)

    # The product over 2**15, rounded; the product over 2**16, floored.
    vi16 mul_q15_i16 "nk_mul_q15_i16"(vi16 a, vi16 b)
    vi16 mul_high_i16 "nk_mul_high_i16"(vi16 a, vi16 b)
    vu16 mul_high_u16 "nk_mul_high_u16"(vu16 a, vu16 b)

    # Across all lanes. Sums wrap in the type of the lanes.
    uint8_t lowest_u8 "nk_lowest_u8"(vu8 a)
    int16_t lowest_i16 "nk_lowest_i16"(vi16 a)
    uint16_t lowest_u16 "nk_lowest_u16"(vu16 a)
    int32_t lowest_i32 "nk_lowest_i32"(vi32 a)
    uint32_t lowest_u32 "nk_lowest_u32"(vu32 a)
    float lowest_f32 "nk_lowest_f32"(vf32 a)
    double lowest_f64 "nk_lowest_f64"(vf64 a)
    uint8_t highest_u8 "nk_highest_u8"(vu8 a)
    int16_t highest_i16 "nk_highest_i16"(vi16 a)
    uint16_t highest_u16 "nk_highest_u16"(vu16 a)
    int32_t highest_i32 "nk_highest_i32"(vi32 a)
    uint32_t highest_u32 "nk_highest_u32"(vu32 a)
    float highest_f32 "nk_highest_f32"(vf32 a)
    double highest_f64 "nk_highest_f64"(vf64 a)
    int16_t sum_i16 "nk_sum_i16"(vi16 a)
    int32_t sum_i32 "nk_sum_i32"(vi32 a)
    int64_t sum_i64 "nk_sum_i64"(vi64 a)
    float sum_f32 "nk_sum_f32"(vf32 a)
    double sum_f64 "nk_sum_f64"(vf64 a)

    # Sums over each 2, 4 or 8 neighbouring lanes. dot4 is one instruction from AVX-512 up.
    vi32 dot2_i16 "nk_dot2_i16"(vi16 a, vi16 b)
    vi16 dot2_sat_u8 "nk_dot2_sat_u8"(vu8 a, vi8 b)
    vi32 dot4_u8 "nk_dot4_u8"(vi32 sum, vu8 a, vi8 b)
    vi64 abs_diff8_u8 "nk_abs_diff8_u8"(vu8 a, vu8 b)

    # Each block of 16 indices (0 to 15; 128 gives 0) reads its own block of the table.
    vu8 lookup16 "nk_lookup16"(vu8 table, vu8 indices)

    # Fill a vector with copies of 16 or 4 bytes, or with spaced pieces of a constant size.
    vu8 repeat16 "nk_repeat16"(const uint8_t* p)
    vi32 repeat4 "nk_repeat4"(const void* p)
    vu8 load_pieces "nk_load_pieces"(const uint8_t* p, int64_t stride, int size)
    vi32 gather_i32 "nk_gather_i32"(const int32_t* p, vi32 at)
    vf32 gather_f32 "nk_gather_f32"(const float* p, vi32 at)

    # Widening loads read just one value per lane of the result.
    vi16 load_u8_i16 "nk_load_u8_i16"(const uint8_t* p)
    vi16 load_i8_i16 "nk_load_i8_i16"(const int8_t* p)
    vi32 load_u8_i32 "nk_load_u8_i32"(const uint8_t* p)
    vi32 load_i8_i32 "nk_load_i8_i32"(const int8_t* p)
    vi32 load_u16_i32 "nk_load_u16_i32"(const uint16_t* p)
    vi32 load_i16_i32 "nk_load_i16_i32"(const int16_t* p)
    vf32 load_f16_f32 "nk_load_f16_f32"(const uint16_t* p)
    vf64 load_f32_f64 "nk_load_f32_f64"(const float* p)

    # Narrowing saturates. A pack holds the lanes of a, then those of b.
    vi16 pack_i32_i16 "nk_pack_i32_i16"(vi32 a, vi32 b)
    vu16 pack_i32_u16 "nk_pack_i32_u16"(vi32 a, vi32 b)
    vi8 pack_i16_i8 "nk_pack_i16_i8"(vi16 a, vi16 b)
    vu8 pack_i16_u8 "nk_pack_i16_u8"(vi16 a, vi16 b)
    void store_i32_i16 "nk_store_i32_i16"(int16_t* p, vi32 a)
    void store_i32_u16 "nk_store_i32_u16"(uint16_t* p, vi32 a)
    void store_i16_u8 "nk_store_i16_u8"(uint8_t* p, vi16 a)
    void store_i32_u8 "nk_store_i32_u8"(uint8_t* p, vi32 a)

    # Four floats at every level.
    f32x4 load_f32x4 "nk_load_f32x4"(const float* p)
    void store_f32x4 "nk_store_f32x4"(float* p, f32x4 v)
    f32x4 splat_f32x4 "nk_splat_f32x4"(float x)

    # Tiles of 16 rows by 64 bytes, fast only where HAS_TILES. Tile numbers are literals, 0 to 7.
    # A dot adds a[r][k] * b[k // 4][4 * c + k % 4], over k, to the int32 sum[r][c].
    void tiles_begin "nk_tiles_begin"()
    void tiles_end "nk_tiles_end"()
    void tile_zero "nk_tile_zero"(int tile)
    void tile_load "nk_tile_load"(int tile, const void* p, int64_t stride)
    void tile_store "nk_tile_store"(int tile, void* p, int64_t stride)
    void tile_dot_u8_i8 "nk_tile_dot_u8_i8"(int sum, int a, int b)
    void tile_dot_i8_u8 "nk_tile_dot_i8_u8"(int sum, int a, int b)
