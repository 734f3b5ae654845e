# Sums over the window of each point in a box of the grid.
#
# The box and its margin are first *staged*: one plane of floats for each feature, scaled so that a
# squared difference comes straight off the exponent, then one for each channel of the values.
# Outside the grid, features are too far away to have any weight.

cdef struct Box:  # each as (z, y, x)
    int64_t grid[3]
    int64_t corner[3]
    int64_t size[3]
    int64_t reach[3]


cdef struct Taps:
    int64_t count
    const int64_t* offsets  # within a staged plane
    const float* exponents  # of the spatial weights


cdef void stage(
    const Box* box, const Pixels* pixels, int64_t channel, double scale, float outside,
    float* plane, int64_t height, int64_t width
) noexcept nogil:
    cdef int64_t origin = box.corner[2] - box.reach[2]
    cdef int64_t left = max(origin, 0)
    cdef int64_t right = min(box.corner[2] + box.size[2] + box.reach[2], box.grid[2])
    cdef int64_t layer, line, z, y, x, filled
    cdef float* row
    for layer in range(box.size[0] + 2 * box.reach[0]):
        z = box.corner[0] - box.reach[0] + layer
        for line in range(box.size[1] + 2 * box.reach[1]):
            y = box.corner[1] - box.reach[1] + line
            row = plane + (layer * height + line) * width
            filled = 0
            if 0 <= z < box.grid[0] and 0 <= y < box.grid[1]:
                for x in range(left - origin):
                    row[x] = outside
                read_channel(
                    pixels, channel, (z * box.grid[1] + y) * box.grid[2] + left, right - left,
                    scale, row + left - origin, 1
                )
                filled = right - origin
            for x in range(filled, width):
                row[x] = outside


cdef inline void own_means(
    const float* centre, int64_t plane, int channels, int vectors, const Taps* taps,
    const double* scales, float* out, int64_t stride
) noexcept nogil:
    """The means of the features themselves, of which there are up to 3, for 1 or 2 vectors."""
    cdef vf32 own[2][3]
    cdef vf32 sums[2][3]
    cdef vf32 totals[2]
    cdef vf32 steps[3]
    cdef vf32 code, weight
    cdef const float* other
    cdef int64_t tap, c, k
    for k in range(vectors):
        totals[k] = v.splat_f32(0)
        for c in range(channels):
            own[k][c] = v.load_f32(centre + c * plane + k * LANES32)
            sums[k][c] = v.splat_f32(0)
    for tap in range(taps.count):
        other = centre + taps.offsets[tap]
        for k in range(vectors):
            code = v.splat_f32(taps.exponents[tap])
            for c in range(channels):
                steps[c] = own[k][c] - v.load_f32(other + c * plane + k * LANES32)
                code -= steps[c] * steps[c]
            weight = rough_exp(code)
            totals[k] += weight
            for c in range(channels):
                sums[k][c] += weight * steps[c]
    for k in range(vectors):
        for c in range(channels):
            v.store_f32(
                out + c * stride + k * LANES32,
                (own[k][c] - sums[k][c] / totals[k]) * v.splat_f32(<float>scales[c]),
            )


cdef inline vf32 weigh(
    const float* centre, int64_t plane, int64_t features, const Taps* taps, bint precise,
    float* weights
) noexcept nogil:
    """Writes each tap's weight for a vector of points, and returns their total."""
    cdef vf32 step, code, weight, total = v.splat_f32(0), least = v.splat_f32(-60)
    cdef int64_t tap, c
    for tap in range(taps.count):
        code = v.splat_f32(taps.exponents[tap])
        for c in range(features):
            step = v.load_f32(centre + c * plane)
            step -= v.load_f32(centre + c * plane + taps.offsets[tap])
            code -= step * step
        if precise:
            weight = v.select_f32(v.less_f32(least, code), exp_f32(code), v.splat_f32(0))
        else:
            weight = rough_exp(code)
        v.store_f32(weights + tap * LANES32, weight)
        total += weight
    return total


cdef inline vf32 weighted_sum(
    const float* centre, const Taps* taps, const float* weights
) noexcept nogil:
    cdef vf32 sums[4]
    cdef int64_t tap = 0
    cdef int k
    for k in range(4):
        sums[k] = v.splat_f32(0)
    while tap + 4 <= taps.count:
        for k in range(4):
            sums[k] += v.load_f32(weights + (tap + k) * LANES32) * v.load_f32(
                centre + taps.offsets[tap + k]
            )
        tap += 4
    for tap in range(tap, taps.count):
        sums[0] += v.load_f32(weights + tap * LANES32) * v.load_f32(centre + taps.offsets[tap])
    return sums[0] + sums[1] + sums[2] + sums[3]


def window(geometry, inputs, window_taps, staged, weights, row, bint normalize, out):
    """Filters one box. `inputs` is (features, scales, values); None means the features again."""
    features, scales, values = inputs
    offsets, exponents, is_precise = window_taps
    cdef bint precise = is_precise, own = values is None
    cdef double root = sqrt(0.5 if precise else 0.5 * rough_unit())
    if not precise:
        exponents = exponents * rough_unit() + rough_zero()
    inverses = 1 / (scales * root) if own else None
    cdef const Box* box = <Box*>i64_data(geometry)
    cdef Pixels guide = pixels_of(features), target = pixels_of(out)
    cdef Pixels source = guide if own else pixels_of(values)
    cdef Taps taps = Taps(len(offsets), i64_data(offsets), f32_data(exponents))
    cdef const double* scale = f64_data(scales)
    cdef const double* inverse = f64_data(inverses)
    cdef float* planes = f32_data(staged)
    cdef float* weight = f32_data(weights)
    cdef float* results = f32_data(row)
    cdef int64_t height = staged.shape[2], width = staged.shape[3], stride = row.shape[1]
    cdef int64_t plane = staged.shape[1] * height * width, c, z, y, x, first
    cdef float* value_planes = planes + guide.channels * plane
    cdef const float* centre
    cdef vf32 total, sums
    with nogil:
        for c in range(guide.channels):
            stage(box, &guide, c, scale[c] * root, 1e15, planes + c * plane, height, width)
        for c in range(0 if own else source.channels):
            stage(box, &source, c, 1, 0, value_planes + c * plane, height, width)
        for z in range(box.size[0]):
            for y in range(box.size[1]):
                first = ((z + box.reach[0]) * height + y + box.reach[1]) * width + box.reach[2]
                x = 0
                while x < box.size[2]:
                    centre = planes + first + x
                    if own and guide.channels == 3:
                        own_means(centre, plane, 3, 1, &taps, inverse, results + x, stride)
                    elif own:  # One channel's sums alone would leave the processor waiting.
                        own_means(centre, plane, 1, 2, &taps, inverse, results + x, stride)
                        x += LANES32
                    else:
                        if guide.channels == 3 and not precise:
                            total = weigh(centre, plane, 3, &taps, False, weight)
                        else:
                            total = weigh(centre, plane, guide.channels, &taps, precise, weight)
                        for c in range(source.channels):
                            sums = weighted_sum(value_planes + c * plane + first + x, &taps, weight)
                            v.store_f32(
                                results + c * stride + x, sums / total if normalize else sums
                            )
                    x += LANES32
                first = ((box.corner[0] + z) * box.grid[1] + box.corner[1] + y) * box.grid[2]
                for c in range(source.channels):
                    write_channel(
                        &target, c, first + box.corner[2], box.size[2], results + c * stride, 1
                    )
