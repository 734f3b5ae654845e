# Each node's edges are sorted by `knots`, the first of the four splines that an edge's length
# touches, so a run of edges keeps its four rows of T in registers. A tile is T for WIDTH nodes of
# each graph: [a][knot][j] once blurred, then turned in place to [j][knot][a]. One node's part of it
# is a line, which fits the first-level cache.

from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.string cimport memset

from nearkin.simd.buffers cimport f32_data, f64_data, i32_data, i64_data, u16_data
from nearkin.simd.vector cimport (
    LANES32, load_f32, splat_f32, store_f32, vf32, zip_high_f32, zip_low_f32
)

cdef enum:
    WIDTH = 2 * LANES32
    BAND = 4  # knots that are blurred together

cdef struct Splines:
    int64_t* starts
    int32_t* ends
    uint16_t* knots
    float* weights  # four for each edge


def width():
    return WIDTH


cdef inline void cubic_weights(double t, float* weights) noexcept nogil:
    weights[0] = <float>((1 - t) * (1 - t) * (1 - t) * (1.0 / 6))
    weights[1] = <float>(2.0 / 3 - t * t * (1 - 0.5 * t))
    weights[2] = <float>(2.0 / 3 - (1 - t) * (1 - t) * (0.5 + 0.5 * t))
    weights[3] = <float>(t * t * t * (1.0 / 6))


def sort_by_knot(graph, double low, double spacing, counts_, ends, knots, weights):
    cdef int64_t size = len(graph), count = len(counts_), node, e, knot, at
    cdef int32_t* given = i32_data(graph.ends)
    cdef double* lengths = f64_data(graph.attributes)
    cdef int64_t* counts = i64_data(counts_)
    cdef Splines out = splines_of((graph.starts, ends, knots, weights))
    with nogil:
        for node in range(size):
            memset(counts, 0, count * sizeof(int64_t))
            for e in range(out.starts[node], out.starts[node + 1]):
                counts[<int64_t>((lengths[e] - low) / spacing) + 1] += 1
            for knot in range(1, count):
                counts[knot] += counts[knot - 1]
            for e in range(out.starts[node], out.starts[node + 1]):
                knot = <int64_t>((lengths[e] - low) / spacing)
                at = out.starts[node] + counts[knot]
                counts[knot] += 1
                out.ends[at] = given[e]
                out.knots[at] = <uint16_t>knot
                cubic_weights((lengths[e] - low) / spacing - knot, out.weights + 4 * at)


cdef Splines splines_of(arrays) except *:
    return Splines(
        i64_data(arrays[0]), i32_data(arrays[1]), u16_data(arrays[2]), f32_data(arrays[3])
    )


cdef inline void spread(Splines graph, int64_t node, float* panel, float* line) noexcept nogil:
    cdef int64_t e = graph.starts[node], stop = graph.starts[node + 1], knot
    cdef vf32 low[4]
    cdef vf32 high[4]
    cdef vf32 first, second, weight
    cdef float* rows
    cdef int tap
    while e < stop:
        knot = graph.knots[e]
        rows = line + knot * WIDTH
        for tap in range(4):
            low[tap] = load_f32(rows + tap * WIDTH)
            high[tap] = load_f32(rows + tap * WIDTH + LANES32)
        while True:
            first = load_f32(panel + <int64_t>graph.ends[e] * WIDTH)
            second = load_f32(panel + <int64_t>graph.ends[e] * WIDTH + LANES32)
            for tap in range(4):
                weight = splat_f32(graph.weights[4 * e + tap])
                low[tap] += weight * first
                high[tap] += weight * second
            e += 1
            if e == stop or graph.knots[e] != knot:
                break
        for tap in range(4):
            store_f32(rows + tap * WIDTH, low[tap])
            store_f32(rows + tap * WIDTH + LANES32, high[tap])


cdef inline void collect(Splines graph, int64_t node, float* line, float* panel) noexcept nogil:
    cdef int64_t e = graph.starts[node], stop = graph.starts[node + 1], knot
    cdef vf32 low[4]
    cdef vf32 high[4]
    cdef vf32 first, second, weight
    cdef float* row
    cdef int tap
    while e < stop:
        knot = graph.knots[e]
        for tap in range(4):
            low[tap] = load_f32(line + (knot + tap) * WIDTH)
            high[tap] = load_f32(line + (knot + tap) * WIDTH + LANES32)
        while True:
            row = panel + <int64_t>graph.ends[e] * WIDTH
            first = load_f32(row)
            second = load_f32(row + LANES32)
            for tap in range(4):
                weight = splat_f32(graph.weights[4 * e + tap])
                first += weight * low[tap]
                second += weight * high[tap]
            store_f32(row, first)
            store_f32(row + LANES32, second)
            e += 1
            if e == stop or graph.knots[e] != knot:
                break


cdef inline void interleave(vf32* rows) noexcept nogil:
    cdef vf32 zipped[LANES32]
    cdef int k
    for k in range(LANES32 // 2):
        zipped[2 * k] = zip_low_f32(rows[k], rows[k + LANES32 // 2])
        zipped[2 * k + 1] = zip_high_f32(rows[k], rows[k + LANES32 // 2])
    for k in range(LANES32):
        rows[k] = zipped[k]


cdef inline void load_turned(float* source, int64_t stride, vf32* rows) noexcept nogil:
    cdef int k, lanes = 1
    for k in range(LANES32):
        rows[k] = load_f32(source + k * stride)
    while lanes < LANES32:
        interleave(rows)
        lanes *= 2


cdef inline void store_square(float* out, int64_t stride, vf32* rows) noexcept nogil:
    cdef int k
    for k in range(LANES32):
        store_f32(out + k * stride, rows[k])


cdef inline void transpose(float* plane, int64_t stride) noexcept nogil:
    cdef vf32 rows[LANES32]
    cdef vf32 others[LANES32]
    cdef int half
    for half in range(2):
        load_turned(plane + half * LANES32 * (stride + 1), stride, rows)
        store_square(plane + half * LANES32 * (stride + 1), stride, rows)
    load_turned(plane + LANES32, stride, rows)
    load_turned(plane + LANES32 * stride, stride, others)
    store_square(plane + LANES32, stride, others)
    store_square(plane + LANES32 * stride, stride, rows)


cdef inline void blur(
    float* line, float* taps, int64_t count, int64_t knots, float* out
) noexcept nogil:
    """Each row that is read adds to BAND knots, so ``taps`` has BAND - 1 zeros at both ends."""
    cdef vf32 low[BAND]
    cdef vf32 high[BAND]
    cdef vf32 first, second
    cdef int64_t knot = 0, row
    cdef int k
    while knot < knots:
        for k in range(BAND):
            low[k], high[k] = splat_f32(0), splat_f32(0)
        for row in range(count - BAND + 1):
            first = load_f32(line + (knot + row) * WIDTH)
            second = load_f32(line + (knot + row) * WIDTH + LANES32)
            for k in range(BAND):
                low[k] += splat_f32(taps[row + BAND - 1 - k]) * first
                high[k] += splat_f32(taps[row + BAND - 1 - k]) * second
        for k in range(BAND):
            store_f32(out + (knot + k) * WIDTH, low[k])
            store_f32(out + (knot + k) * WIDTH + LANES32, high[k])
        knot += BAND


def multiply_tiles(a_, b_, taps_, int64_t knots, panels_, out_, lines, int64_t first, int64_t last):
    """Fill blocks ``first`` to ``last`` of ``out``, [block][i][a], from ``panels``, [block][b][j].

    ``lines`` has room for a tile and one more line, each with a margin as long as ``taps``.
    """
    cdef Splines a = splines_of(a_), b = splines_of(b_)
    cdef int64_t count = len(taps_), blocks = len(panels_), stride = lines.shape[1]
    cdef int64_t n_a = out_.shape[1], n_b = panels_.shape[1], block_a, block_b, k, nodes
    cdef float* taps = f32_data(taps_)
    cdef float* panels = f32_data(panels_)
    cdef float* out = f32_data(out_)
    cdef float* tile = f32_data(lines)
    cdef float* padded = tile + WIDTH * stride
    cdef float* sharp = padded + (count // 2 - BAND + 1) * WIDTH
    with nogil:
        memset(out + first * n_a * WIDTH, 0, (last - first) * n_a * WIDTH * sizeof(float))
        memset(padded, 0, stride * sizeof(float))
        for block_b in range(first, last):
            nodes = min(<int64_t>WIDTH, n_b - block_b * WIDTH)
            for block_a in range(blocks):
                for k in range(nodes):
                    spread(b, block_b * WIDTH + k, panels + block_a * n_b * WIDTH, sharp)
                    blur(padded, taps, count, knots, tile + k * stride)
                    memset(sharp, 0, knots * WIDTH * sizeof(float))
                memset(tile + nodes * stride, 0, (WIDTH - nodes) * stride * sizeof(float))
                for k in range(knots):
                    transpose(tile + k * WIDTH, stride)
                for k in range(min(<int64_t>WIDTH, n_a - block_a * WIDTH)):
                    collect(a, block_a * WIDTH + k, tile + k * stride, out + block_b * n_a * WIDTH)
