# Draws the leaves for a block of queries. A beam of nodes moves down the tree a level at a time,
# and is thinned at random whenever it grows too wide.

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t, uint64_t
from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport f32_data, i32_data
from nearkin.simd.random cimport random_state, random_unit
from nearkin.simd.vector cimport LANES32, vf32
from nearkin_plugins.kernels.rough_exp cimport rough_exp, rough_unit, rough_zero

cdef enum:
    BLOCK = 32
    AHEAD = 8  # nodes whose models are on their way from memory
    MOST_VECTORS = 8  # in a block


cdef struct Beam:
    int64_t count
    int32_t* nodes  # by their place in the level, rising
    float* factors  # the reciprocal of the probability of having come this far
    float* scores
    float* expected  # (count, BLOCK)


cdef inline void expect(
    const Beam* beam, const float* models, int64_t dimension, const float* queries, vf32* highest
) noexcept nogil:
    """Writes the logarithm of each node's expected weight for each query, and finds the highest."""
    cdef vf32 sums[2][MOST_VECTORS]
    cdef vf32 query, step
    cdef const float* model
    cdef int64_t i, j, side, k, size = 2 * dimension + 1
    # Nodes come in pairs of siblings. A last one without a sibling still has room for it.
    for i in range(0, beam.count, 2):
        model = models + beam.nodes[min(i + AHEAD, beam.count - 1)] * size
        for j in range(size // 8 + 1):
            v.prefetch(model + 16 * j)
        model = models + beam.nodes[i] * size
        for side in range(2):
            for k in range(BLOCK // LANES32):
                sums[side][k] = v.splat_f32(model[side * size + 2 * dimension])
        for j in range(dimension):
            for k in range(BLOCK // LANES32):
                query = v.load_f32(queries + j * BLOCK + k * LANES32)
                for side in range(2):
                    step = query * v.splat_f32(model[side * size + j])
                    step -= v.splat_f32(model[side * size + dimension + j])
                    sums[side][k] -= step * step
        for side in range(2):
            for k in range(BLOCK // LANES32 if i + side < beam.count else 0):
                v.store_f32(beam.expected + (i + side) * BLOCK + k * LANES32, sums[side][k])
                highest[k] = v.max_f32(highest[k], sums[side][k])


cdef inline void score(
    const Beam* beam, const float* models, int64_t dimension, const float* queries
) noexcept nogil:
    """A node's score is the norm, over the queries, of its share of their total weights."""
    cdef vf32 highest[MOST_VECTORS]
    cdef vf32 totals[MOST_VECTORS]
    cdef vf32 share, squares
    cdef float* at
    cdef int64_t i
    cdef int k
    for k in range(BLOCK // LANES32):
        highest[k] = v.splat_f32(-1e30)
        totals[k] = v.splat_f32(0)
    expect(beam, models, dimension, queries, highest)
    for i in range(beam.count):
        for k in range(BLOCK // LANES32):
            at = beam.expected + i * BLOCK + k * LANES32
            # The floor leaves every node some chance.
            share = v.max_f32(v.load_f32(at) - highest[k], v.splat_f32(-20))
            share = rough_exp(share * v.splat_f32(rough_unit()) + v.splat_f32(rough_zero()))
            share *= v.splat_f32(beam.factors[i])
            v.store_f32(at, share)
            totals[k] += share
    for k in range(BLOCK // LANES32):
        totals[k] = v.splat_f32(1) / totals[k]
    for i in range(beam.count):
        squares = v.splat_f32(1e-30)
        for k in range(BLOCK // LANES32):
            share = v.load_f32(beam.expected + i * BLOCK + k * LANES32) * totals[k]
            squares += share * share
        beam.scores[i] = sqrtf(v.sum_f32(squares))


cdef inline void favour_homes(const Beam* beam, const int32_t* homes, int height) noexcept nogil:
    """Makes sure of the nodes that the queries lie in, which a Gaussian may model badly."""
    cdef int64_t i = 0
    cdef int query
    for query in range(BLOCK):
        while i + 1 < beam.count and beam.nodes[i] < homes[query] >> height:
            i += 1
        beam.scores[i] = 1e18


cdef inline float rate_for(const Beam* beam, int64_t wanted) noexcept nogil:
    """Nearly the rate at which the probabilities min(1, rate * score) sum to `wanted`."""
    cdef float rate = 1e-17
    cdef vf32 scores, rest
    cdef v.vi32 sure, certain
    cdef int64_t i
    cdef int _round
    for _round in range(6):
        rest, certain, i = v.splat_f32(1e-15), v.splat_i32(0), 0
        while i < beam.count:
            scores = v.select_f32(
                v.less_i32(v.iota_i32(), v.splat_i32(beam.count - i)),
                v.load_f32(beam.scores + i),
                v.splat_f32(0),
            )
            sure = v.at_most_f32(v.splat_f32(1), scores * v.splat_f32(rate))
            certain -= sure
            rest += v.select_f32(sure, v.splat_f32(0), scores)
            i += LANES32
        rate = max(rate, (wanted - v.sum_i32(certain) - <float>0.01) / v.sum_f32(rest))
    return rate


cdef inline void thin(Beam* beam, int64_t wanted, uint64_t* state) noexcept nogil:
    """Systematic sampling: neighbouring nodes are alike, so it spreads the sample well."""
    cdef float rate = rate_for(beam, wanted), chance
    cdef double position = random_unit(state)
    cdef int64_t i, kept = 0
    for i in range(beam.count):
        chance = min(rate * beam.scores[i], <float>1)
        position += chance
        beam.nodes[kept] = beam.nodes[i]
        beam.factors[kept] = beam.factors[i] / chance
        kept = min(<int64_t>position, kept + 1)
    beam.count = min(kept, wanted)


cdef inline void descend(Beam* beam, int64_t level_size) noexcept nogil:
    cdef int64_t i
    for i in range(beam.count - 1, -1, -1):
        beam.nodes[2 * i + 1] = 2 * beam.nodes[i] + 1
        beam.nodes[2 * i] = 2 * beam.nodes[i]
        beam.factors[2 * i + 1] = beam.factors[i]
        beam.factors[2 * i] = beam.factors[i]
    beam.count *= 2
    beam.count -= beam.nodes[beam.count - 1] >= level_size


def draw(tree, queries, homes, uint64_t seed, uint64_t stream, int64_t width, leaves, factors,
         scratch):
    """Fills a row of `leaves` and `factors` for each block, with a beam of this width."""
    node_models, tree_depth, leaf_total = tree
    nodes, numbers, tables = scratch
    cdef const float* models = f32_data(node_models)
    cdef const float* query = f32_data(queries)
    cdef const int32_t* home = i32_data(homes)
    cdef int32_t* leaf = i32_data(leaves)
    cdef float* factor = f32_data(factors)
    cdef int64_t dimension = node_models.shape[1] // 2, size = queries.shape[1]
    cdef int64_t samples = leaves.shape[1], leaf_count = leaf_total, block, i, j, wanted
    cdef int64_t blocks = len(leaves)
    cdef int depth = tree_depth, level
    cdef Beam beam = Beam(
        0, i32_data(nodes), f32_data(numbers[0]), f32_data(numbers[1]), f32_data(tables)
    )
    cdef float* columns = beam.expected + 2 * width * BLOCK
    cdef uint64_t state
    with nogil:
        for block in range(blocks):
            state = random_state(seed, stream, block)
            for i in range(BLOCK):
                for j in range(dimension):
                    columns[j * BLOCK + i] = query[(block * BLOCK + i) * size + j]
            beam.count, beam.nodes[0], beam.factors[0] = 1, 0, 1
            for level in range(1, depth + 1):
                descend(&beam, ((leaf_count - 1) >> (depth - level)) + 1)
                wanted = samples if level == depth else width
                if beam.count > wanted:
                    score(&beam, models + ((2 * dimension + 1) << level), dimension, columns)
                    favour_homes(&beam, home + block * BLOCK, depth - level)
                    thin(&beam, wanted, &state)
            for i in range(beam.count):
                leaf[block * samples + i] = beam.nodes[i]
                factor[block * samples + i] = beam.factors[i]
