# The least-squares map for some matches, from their moments. Points have d coordinates, 2 or 3.

from libc.math cimport fabs, sqrt

cdef enum Model:
    RIGID
    SIMILARITY
    AFFINE

cdef enum:
    MOST_SQUARINGS = 50

# b - centre[d:] = linear @ (a - centre[:d])
cdef struct Map:
    double[3][3] linear
    double[6] centre

# Of vectors that hold a match's point of a, and then its point of b, less an origin.
cdef struct Moments:
    double count
    double[6] origin
    double[6] sums
    double[6][6] products


cdef inline void centre(Moments* m, int d) noexcept nogil:
    """Move the origin to the mean, which turns the products into covariances."""
    cdef double share = 1 / m.count
    cdef int i, j
    for i in range(2 * d):
        m.sums[i] *= share
        m.origin[i] += m.sums[i]
    for i in range(2 * d):
        for j in range(2 * d):
            m.products[i][j] = m.products[i][j] * share - m.sums[i] * m.sums[j]


cdef inline double cofactor(double[3][3] m, int i, int j) noexcept nogil:
    cdef int i1 = (i + 1) % 3, i2 = (i + 2) % 3, j1 = (j + 1) % 3, j2 = (j + 2) % 3
    return m[i1][j1] * m[i2][j2] - m[i1][j2] * m[i2][j1]


cdef inline double determinant(double[3][3] m) noexcept nogil:
    return m[0][0] * cofactor(m, 0, 0) + m[0][1] * cofactor(m, 0, 1) + m[0][2] * cofactor(m, 0, 2)


cdef inline bint solve_affine(double[3][3] own, double[3][3] cross, Map* out) noexcept nogil:
    """Return whether ``cross @ inverse(own)`` exists and is no reflection."""
    cdef double volume = determinant(own), inverse
    cdef int i, j, k
    if not (volume > 1e-15 and determinant(cross) > 0):
        return False
    for k in range(3):
        for j in range(3):
            inverse = cofactor(own, j, k) / volume
            for i in range(3):
                out.linear[i][j] += cross[i][k] * inverse
    return True


cdef void leading_vector(double[4][4] m, double* vector) noexcept nogil:
    """Square a positive matrix of trace 1 until it has rank 1; a row is then the vector."""
    cdef double[4][4] square
    cdef double trace
    cdef int i, j, k, best = 0
    for _ in range(MOST_SQUARINGS):
        for i in range(4):
            for j in range(4):
                square[i][j] = 0
                for k in range(4):
                    square[i][j] += m[i][k] * m[k][j]
        trace = square[0][0] + square[1][1] + square[2][2] + square[3][3]
        for i in range(4):
            for j in range(4):
                m[i][j] = square[i][j] * (1 / trace)
        if not trace < 1 - 1e-9:
            break
    for i in range(4):
        if m[i][i] > m[best][best]:
            best = i
    for i in range(4):
        vector[i] = m[best][i]


cdef void turn_in_space(double[3][3] cross, Map* out) noexcept nogil:
    """The rotation that best agrees with ``cross``, by its quaternion (Horn 1987)."""
    cdef double[4][4] m
    cdef double[4] q
    cdef double trace = cross[0][0] + cross[1][1] + cross[2][2], lift = 0, length
    cdef int i, j, k
    m[0][0] = trace
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        m[0][i + 1] = m[i + 1][0] = cross[k][j] - cross[j][k]
        m[j + 1][k + 1] = m[k + 1][j + 1] = cross[k][j] + cross[j][k]
        m[i + 1][i + 1] = 2 * cross[i][i] - trace
        lift += fabs(cross[i][0]) + fabs(cross[i][1]) + fabs(cross[i][2])
    for i in range(4):
        for j in range(4):
            m[i][j] = (m[i][j] / lift + (i == j)) / 4
    leading_vector(m, q)
    length = q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3]
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        out.linear[i][i] = 2 * (q[0] * q[0] + q[i + 1] * q[i + 1]) / length - 1
        out.linear[k][j] = 2 * (q[j + 1] * q[k + 1] + q[0] * q[i + 1]) / length
        out.linear[j][k] = 2 * (q[j + 1] * q[k + 1] - q[0] * q[i + 1]) / length


cdef inline void turn_in_plane(double[3][3] cross, Map* out) noexcept nogil:
    cdef double cosine = cross[0][0] + cross[1][1], sine = cross[1][0] - cross[0][1]
    cdef double length = sqrt(cosine * cosine + sine * sine)
    out.linear[0][0] = out.linear[1][1] = cosine / length
    out.linear[1][0] = sine / length
    out.linear[0][1] = -sine / length


cdef inline bint solve(Moments* m, Model model, int d, Map* out) noexcept nogil:
    """Return whether centred moments give a map."""
    cdef double spread = 0, zoom = 0
    cdef double[3][3] own, cross
    cdef int i, j
    for i in range(d):
        spread += m.products[i][i]
        out.centre[i], out.centre[d + i] = m.origin[i], m.origin[d + i]
    if not spread > 0:
        return False
    for i in range(3):
        for j in range(3):  # A map of the plane leaves the third axis alone.
            own[i][j] = m.products[i][j] * (1 / spread) if max(i, j) < d else i == j
            cross[i][j] = m.products[d + i][j] * (1 / spread) if max(i, j) < d else i == j
            out.linear[i][j] = 0
    if model == AFFINE:
        return solve_affine(own, cross, out)
    if d == 2:
        turn_in_plane(cross, out)
    else:
        turn_in_space(cross, out)
    for i in range(d):
        for j in range(d):
            zoom += out.linear[i][j] * cross[i][j]
    if model == SIMILARITY:
        for i in range(d):
            for j in range(d):
                out.linear[i][j] *= zoom
    return zoom > 0


cdef int directions(Moments* m, double least, int d) noexcept nogil:
    """Return in how many directions b's variance is over ``least``, by pivoted elimination."""
    cdef double[3][3] rest
    cdef double[3] row
    cdef int found, pivot, i, j
    for i in range(d):
        for j in range(d):
            rest[i][j] = m.products[d + i][d + j]
    for found in range(d):
        pivot = 0
        for i in range(d):
            if rest[i][i] > rest[pivot][pivot]:
                pivot = i
        if not rest[pivot][pivot] > least:
            return found
        for i in range(d):
            row[i] = rest[pivot][i]
        for i in range(d):
            for j in range(d):
                rest[i][j] -= row[i] * (row[j] / row[pivot])
    return d
