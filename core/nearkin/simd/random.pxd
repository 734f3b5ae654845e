# Random numbers from a hash of (seed, round, item), so that no result depends on which thread
# handled an item, or when. The generator is SplitMix64 (Steele, Lea and Flood 2014).

from libc.stdint cimport uint32_t, uint64_t


cdef inline uint64_t mix(uint64_t x) noexcept nogil:
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef inline uint64_t random_bits(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    return mix(state[0])


cdef inline uint64_t random_state(uint64_t seed, uint64_t round, uint64_t item) noexcept nogil:
    """The state of the stream that belongs to one item in one round."""
    cdef uint64_t state = random_bits(&seed) + round
    return mix(random_bits(&state) + item)


cdef inline uint32_t random_below(uint64_t* state, uint32_t count) noexcept nogil:
    return <uint32_t>(((random_bits(state) >> 32) * count) >> 32)


cdef inline float random_unit(uint64_t* state) noexcept nogil:
    """Uniform in [0, 1)."""
    return <float>(random_bits(state) >> 40) * <float>(1.0 / 16777216.0)
