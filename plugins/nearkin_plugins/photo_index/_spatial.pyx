"""Fast spatial matching (Philbin et al. 2007), for many short lists of matches at once.

One match, with its keypoints' angles and scales, gives a similarity. The similarity that most
matches roughly agree with is then refined into an affine map, by least squares.
"""

from libc.math cimport cosf, exp2f, fabs, fabsf, sinf
from libc.stdint cimport int64_t, uint8_t

from nearkin.simd.buffers cimport f32_data, i64_data, u8_data


cdef enum:
    MOST_HYPOTHESES = 40
    MOST_VOTERS = 128
    REFINEMENTS = 3
    FEWEST_FOR_AFFINE = 6

cdef float PI = 3.14159265
cdef float MOST_TURN = 0.6  # radians from the hypothesis's
cdef float MOST_ZOOM = 0.8  # octaves from the hypothesis's
# A similarity ignores foreshortening, so its error may be this share of the way from its match.
cdef float DRIFT = 0.35

cdef struct Match:  # A row of float32: from (x, y) to (u, v), with the change of angle and scale.
    float x, y, u, v, turn, zoom

cdef struct Affine:  # (u, v) = origin's (u, v) + [[a, b], [c, d]] @ ((x, y) - origin's (x, y))
    Match origin
    float a, b, c, d


cdef inline Affine similarity_of(const Match* match) noexcept nogil:
    cdef float cosine = exp2f(match.zoom) * cosf(match.turn)
    cdef float sine = exp2f(match.zoom) * sinf(match.turn)
    return Affine(match[0], cosine, -sine, sine, cosine)


cdef inline bint fits(
    const Affine* model, const Match* match, float tolerance, float drift
) noexcept nogil:
    cdef float x = match.x - model.origin.x, y = match.y - model.origin.y
    cdef float u = model.a * x + model.b * y, v = model.c * x + model.d * y
    cdef float du = match.u - model.origin.u - u, dv = match.v - model.origin.v - v
    cdef float turn = PI - fabsf(PI - fabsf(match.turn - model.origin.turn))
    return (
        (du * du + dv * dv <= tolerance * tolerance + drift * drift * (u * u + v * v))
        & (turn <= MOST_TURN)
        & (fabsf(match.zoom - model.origin.zoom) <= MOST_ZOOM)
    )


cdef Affine best_similarity(const Match* matches, int64_t count, float tolerance) noexcept nogil:
    cdef Affine best = similarity_of(matches), model
    cdef int64_t hypothesis, at
    cdef int votes, most = 0
    for hypothesis in range(min(count, <int64_t>MOST_HYPOTHESES)):
        model = similarity_of(matches + hypothesis)
        votes = 0
        for at in range(min(count, <int64_t>MOST_VOTERS)):
            votes += fits(&model, matches + at, tolerance, DRIFT)
        if votes > most:
            best = model
            most = votes
    return best


cdef int64_t mark(
    const Affine* model, const Match* matches, int64_t count, float tolerance, float drift,
    uint8_t* inliers,
) noexcept nogil:
    cdef int64_t at, total = 0
    for at in range(count):
        inliers[at] = fits(model, matches + at, tolerance, drift)
        total += inliers[at]
    return total


cdef void refit(
    Affine* model, const Match* matches, int64_t count, const uint8_t* inliers, int64_t total
) noexcept nogil:
    """Fit the inliers, unless they lie along a line."""
    cdef double x = 0, y = 0, u = 0, v = 0, dx, dy
    cdef double xx = 0, xy = 0, yy = 0, xu = 0, yu = 0, xv = 0, yv = 0
    cdef int64_t at
    for at in range(count):
        if inliers[at]:
            x += matches[at].x / total
            y += matches[at].y / total
            u += matches[at].u / total
            v += matches[at].v / total
    for at in range(count):
        if inliers[at]:
            dx = matches[at].x - x
            dy = matches[at].y - y
            xx += dx * dx
            xy += dx * dy
            yy += dy * dy
            xu += dx * (matches[at].u - u)
            yu += dy * (matches[at].u - u)
            xv += dx * (matches[at].v - v)
            yv += dy * (matches[at].v - v)
    cdef double determinant = xx * yy - xy * xy
    if not fabs(determinant) > 1e-3 * (xx + yy) * (xx + yy):
        return
    model.origin = Match(x, y, u, v, model.origin.turn, model.origin.zoom)
    model.a = (xu * yy - yu * xy) / determinant
    model.b = (yu * xx - xu * xy) / determinant
    model.c = (xv * yy - yv * xy) / determinant
    model.d = (yv * xx - xv * xy) / determinant


cdef int64_t verify(
    const Match* matches, int64_t count, float tolerance, uint8_t* inliers
) noexcept nogil:
    cdef Affine model = best_similarity(matches, count, tolerance)
    cdef int64_t total = mark(&model, matches, count, tolerance, DRIFT, inliers)
    cdef int step
    for step in range(REFINEMENTS - 1, -1, -1):
        if total >= FEWEST_FOR_AFFINE:
            refit(&model, matches, count, inliers, total)
        total = mark(&model, matches, count, tolerance, DRIFT * step / REFINEMENTS, inliers)
    return total


def count_inliers(matches, starts, tolerances, inliers, counts):
    """Mark and count the inliers of each list, `matches[starts[i]:starts[i + 1]]`, best first."""
    cdef const Match* rows = <const Match*>f32_data(matches)
    cdef const int64_t* first = i64_data(starts)
    cdef const float* limits = f32_data(tolerances)
    cdef uint8_t* marks = u8_data(inliers)
    cdef int64_t* totals = i64_data(counts)
    cdef int64_t lists = len(counts), at, size
    with nogil:
        for at in range(lists):
            size = first[at + 1] - first[at]
            totals[at] = 0
            if size:
                totals[at] = verify(rows + first[at], size, limits[at], marks + first[at])
