cimport cython
from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from nearkin.simd.buffers cimport f64_data
from nearkin.simd.random cimport random_below, random_state
from nearkin.simd.vector cimport (
    LANES64, abs_f64, at_most_f64, highest_f64, load_f64, select_f64, splat_f64, sqrt_f64,
    store_f64, sum_f64, vf64, vi64
)

import numpy as np

cdef enum:
    MOST_SCORED = 256  # A random share of the matches has the same share of inliers.
    REFITS = 4

# Matches in blocks: [block][side][axis][lane]. The last is padded with NaN, which fits no map.
cdef struct Blocks:
    double* values
    int64_t count


cdef inline int64_t slot_of(int64_t row, int d) noexcept nogil:
    return <uint64_t>row // LANES64 * (2 * d * LANES64) + <uint64_t>row % LANES64


cdef inline void pack(double* a, double* b, int64_t count, double* out, int d) noexcept nogil:
    """Lay out rows of points as blocks."""
    cdef int axis, lane
    for _ in range(count // LANES64):
        for axis in range(d):
            for lane in range(LANES64):
                out[axis * LANES64 + lane] = a[lane * d + axis]
                out[(d + axis) * LANES64 + lane] = b[lane * d + axis]
        a, b, out = a + d * LANES64, b + d * LANES64, out + 2 * d * LANES64
    count %= LANES64
    for axis in range(d if count else 0):
        for lane in range(LANES64):
            out[axis * LANES64 + lane] = a[lane * d + axis] if lane < count else NAN
            out[(d + axis) * LANES64 + lane] = b[lane * d + axis] if lane < count else NAN


cdef inline void read(Blocks blocks, int64_t row, double* out, int d) noexcept nogil:
    cdef double* values = blocks.values + slot_of(row, d)
    cdef int axis
    for axis in range(2 * d):
        out[axis] = values[axis * LANES64]


cdef inline vf64 squared_errors(Map* map, double* block, vf64* steps, int d) noexcept nogil:
    """Also leave each coordinate, less the map's centre, in ``steps``."""
    cdef vf64 total = splat_f64(0), gap
    cdef int i, j
    for i in range(d):
        steps[i] = load_f64(block + i * LANES64) - splat_f64(map.centre[i])
        steps[d + i] = load_f64(block + (d + i) * LANES64) - splat_f64(map.centre[d + i])
    for i in range(d):
        gap = steps[d + i]
        for j in range(d):
            gap -= splat_f64(map.linear[i][j]) * steps[j]
        total += gap * gap
    return total


cdef inline double merit(Map* map, Blocks blocks, double limit, int d) noexcept nogil:
    """Return by how much the inliers' squared errors fall short of the limit, in all."""
    cdef vf64 total = splat_f64(0), limits = splat_f64(limit), squares
    cdef vf64[6] steps
    cdef int64_t block
    for block in range(blocks.count):
        squares = squared_errors(map, blocks.values + block * 2 * d * LANES64, steps, d)
        total += select_f64(at_most_f64(squares, limits), limits - squares, splat_f64(0))
    return sum_f64(total)


cdef inline void gather(Map* map, Blocks blocks, double limit, Moments* out, int d) noexcept nogil:
    """Find the moments of a map's inliers, about its centre."""
    cdef vf64 zero = splat_f64(0), count = zero, squares
    cdef vf64[6] steps, sums
    cdef vf64[6][6] products
    cdef vi64 inliers
    cdef int64_t block
    cdef int i, j
    for i in range(2 * d):
        sums[i] = zero
        for j in range(2 * d):
            products[i][j] = zero
    for block in range(blocks.count):
        squares = squared_errors(map, blocks.values + block * 2 * d * LANES64, steps, d)
        inliers = at_most_f64(squares, splat_f64(limit))
        count += select_f64(inliers, splat_f64(1), zero)
        for i in range(2 * d):
            steps[i] = select_f64(inliers, steps[i], zero)
            sums[i] += steps[i]
            for j in range(i + 1):
                products[i][j] += steps[i] * steps[j]
    out.count = sum_f64(count)
    for i in range(2 * d):
        out.origin[i], out.sums[i] = map.centre[i], sum_f64(sums[i])
        for j in range(i + 1):
            out.products[i][j] = out.products[j][i] = sum_f64(products[i][j])
    centre(out, d)


cdef inline void write_errors(Map* map, Blocks blocks, double* out, int d) noexcept nogil:
    cdef vf64[6] steps
    cdef vf64 squares
    cdef int64_t block
    for block in range(blocks.count):
        squares = squared_errors(map, blocks.values + block * 2 * d * LANES64, steps, d)
        store_f64(out + block * LANES64, sqrt_f64(squares))


cdef inline double length(double* step, int d) noexcept nogil:
    return sqrt(step[0] * step[0] + step[1] * step[1] + (step[2] * step[2] if d == 3 else 0))


@cython.final
cdef class Matches:
    """Matched points, (m, 2) or (m, 3), laid out for vectors."""

    cdef object storage
    cdef Blocks blocks
    cdef int64_t count
    cdef int d

    def __init__(self, a_, b_):
        self.count, self.d = a_.shape
        self.blocks.count = (self.count + LANES64 - 1) // LANES64
        self.storage = np.empty((self.blocks.count * 2 * self.d + 1) * LANES64)
        self.blocks.values = f64_data(self.storage)
        self.blocks.values += -(<size_t>self.blocks.values // 8) % LANES64
        cdef double* a = f64_data(a_)
        cdef double* b = f64_data(b_)
        with nogil:
            if self.d == 2:
                pack(a, b, self.count, self.blocks.values, 2)
            else:
                pack(a, b, self.count, self.blocks.values, 3)

    def largest(self):
        """Return the size of the largest coordinate."""
        cdef vf64 most = splat_f64(0), sizes
        cdef int64_t at
        for at in range(self.blocks.count * 2 * self.d):
            sizes = abs_f64(load_f64(self.blocks.values + at * LANES64))
            most = select_f64(at_most_f64(most, sizes), sizes, most)
        return highest_f64(most)

    cdef void moments(self, Map* map, double limit, Moments* out) noexcept nogil:
        if self.d == 2:
            gather(map, self.blocks, limit, out, 2)
        else:
            gather(map, self.blocks, limit, out, 3)


@cython.final
cdef class Consensus:
    """The map with the most inliers so far. One with no more than its own sample does not count."""

    cdef Matches matches
    cdef Model model
    cdef double limit
    cdef uint64_t random
    cdef Map best
    cdef Moments moments  # of its inliers
    cdef readonly int sample_size
    cdef readonly int64_t count

    def __init__(self, Matches matches, int model, double threshold, uint64_t seed):
        self.matches, self.model, self.limit = matches, <Model>model, threshold * threshold
        self.count = self.sample_size = matches.d + (model == AFFINE)
        self.random = random_state(seed, 0, 0)

    cdef inline int64_t draw(self) noexcept nogil:
        return random_below(&self.random, self.matches.count)

    cdef inline Blocks some(self, double* room, int d) noexcept nogil:
        """Return the matches on which to score samples."""
        cdef double[6] match
        cdef int at, axis
        if self.matches.count <= MOST_SCORED:
            return self.matches.blocks
        for at in range(MOST_SCORED):
            read(self.matches.blocks, self.draw(), match, d)
            for axis in range(2 * d):
                room[slot_of(at, d) + axis * LANES64] = match[axis]
        return Blocks(room, MOST_SCORED // LANES64)

    cdef inline bint sample(self, Map* out, int d) noexcept nogil:
        """Return whether a few random matches give a map."""
        cdef Moments m
        cdef double[6] step
        cdef int i, j
        m.count = self.sample_size
        read(self.matches.blocks, self.draw(), m.origin, d)
        for i in range(2 * d):
            m.sums[i] = 0
            for j in range(2 * d):
                m.products[i][j] = 0
        for _ in range(1, self.sample_size):
            read(self.matches.blocks, self.draw(), step, d)
            for i in range(2 * d):
                step[i] -= m.origin[i]
                m.sums[i] += step[i]
            if self.model == RIGID:  # Most samples fail here, and need no fit.
                if fabs(length(step, d) - length(step + d, d)) > 2 * sqrt(self.limit):
                    return False
            for i in range(2 * d):
                for j in range(2 * d):
                    m.products[i][j] += step[i] * step[j]
        centre(&m, d)
        return solve(&m, self.model, d, out)

    cdef inline bint best_sample(self, int64_t samples, Map* best, int d) noexcept nogil:
        """Return whether any of some samples gives a map with inliers."""
        cdef double[6 * MOST_SCORED] room
        cdef Blocks scored = self.some(room, d)
        cdef double score, best_score = 0
        cdef Map map
        for _ in range(samples):
            score = merit(&map, scored, self.limit, d) if self.sample(&map, d) else 0
            if score > best_score:
                best[0], best_score = map, score
        return best_score > 0

    cdef void refit(self, Map map) noexcept nogil:
        """Fit a promising map to its inliers until they settle, and keep it if it has the most."""
        cdef Moments m
        cdef Map fitted
        cdef double earlier
        self.matches.moments(&map, self.limit, &m)
        if m.count <= max(self.sample_size, self.count // 2):
            return
        for _ in range(REFITS):
            if not solve(&m, self.model, self.matches.d, &fitted):
                return
            map, earlier = fitted, m.count
            self.matches.moments(&map, self.limit, &m)
            if m.count == earlier or not m.count:
                break
        if m.count > self.count:
            self.best, self.moments, self.count = map, m, <int64_t>m.count

    def try_samples(self, int64_t samples):
        """Refit the best of some samples."""
        cdef Map best
        cdef bint found
        with nogil:
            if self.matches.d == 2:
                found = self.best_sample(samples, &best, 2)
            else:
                found = self.best_sample(samples, &best, 3)
            if found:
                self.refit(best)

    def fit_all(self):
        """Take the least-squares map of all the matches, and return whether there is one."""
        cdef Map start
        memset(&start, 0, sizeof(Map))
        read(self.matches.blocks, 0, start.centre, self.matches.d)
        self.matches.moments(&start, INFINITY, &self.moments)
        return solve(&self.moments, self.model, self.matches.d, &self.best)

    def is_determined(self):
        """Return whether there are inliers, and they spread in enough directions to fix the map."""
        if self.count == self.sample_size:
            return False
        return directions(&self.moments, self.limit / 4, self.matches.d) >= self.sample_size - 1

    def errors(self, Matches matches):
        """Return the distance from each match's point of b to where the map puts that of a."""
        errors = np.empty(matches.blocks.count * LANES64)
        cdef double* out = f64_data(errors)
        cdef Map map = self.best
        with nogil:
            if matches.d == 2:
                write_errors(&map, matches.blocks, out, 2)
            else:
                write_errors(&map, matches.blocks, out, 3)
        return errors[: matches.count]

    def matrix(self):
        """Return the map as a matrix for homogeneous points."""
        cdef int d = self.matches.d, i, j
        matrix = np.zeros((d + 1, d + 1))
        cdef double* row = f64_data(matrix)
        for i in range(d):
            row[d] = self.best.centre[d + i]
            for j in range(d):
                row[j] = self.best.linear[i][j]
                row[d] -= row[j] * self.best.centre[j]
            row += d + 1
        row[d] = 1
        return matrix
