# A keypoint's angles: the peaks of a histogram of the gradients in a disc about it.

cdef enum:
    BINS = 32  # one bit each of a lane
    DISC = 10  # gradients across the disc
    SMOOTHINGS = 3
    MOST_ANGLES = 4

cdef float DISC_SPACING = 0.8  # in sigmas
cdef float disc_weights[DISC]
cdef int disc_insets[DISC]  # where each row of the disc starts

for _i in range(DISC):
    _offset = _i - (DISC - 1) / 2.0
    disc_weights[_i] = expf(-0.5 * (_offset * DISC_SPACING / 1.5) ** 2)
    disc_insets[_i] = round(DISC / 2.0 - (DISC * DISC / 4.0 - _offset * _offset) ** 0.5)


cdef inline vf32 direction(vf32 gx, vf32 gy) noexcept nogil:
    """The angle in bins, from 0 to BINS, good to a hundredth of one."""
    cdef vf32 across = v.abs_f32(gx), down = v.abs_f32(gy), zero = v.splat_f32(0)
    # The tangent of the angle from the diagonal.
    cdef vf32 tangent = (down - across) / (down + across + v.splat_f32(1e-9))
    cdef vf32 square = tangent * tangent
    cdef vf32 series = v.splat_f32(0.079331 * BINS / (2 * M_PI)) * square
    series = (series - v.splat_f32(0.288679 * BINS / (2 * M_PI))) * square
    series = series + v.splat_f32(0.995354 * BINS / (2 * M_PI))
    cdef vf32 angle = series * tangent + v.splat_f32(BINS // 8)
    angle = v.select_f32(v.less_f32(gx, zero), v.splat_f32(BINS // 2) - angle, angle)
    return v.select_f32(v.less_f32(gy, zero), v.splat_f32(BINS) - angle, angle)


cdef inline void vote_row(
    const vf32* upper, const vf32* lower, int row, float* histogram
) noexcept nogil:
    """Share each gradient between two bins. The histogram is [bin][lane], with spare bins."""
    cdef int32_t places[DISC * MOST_LANES]
    cdef float shares[2][DISC * MOST_LANES]
    cdef vf32 gx, gy, angle, vote, share
    cdef vi32 whole
    cdef int64_t i, lane, at, first = disc_insets[row]
    for i in range(first, DISC - first):
        gradient(upper + i, lower + i, &gx, &gy)
        vote = v.sqrt_f32(gx * gx + gy * gy) * v.splat_f32(disc_weights[row] * disc_weights[i])
        angle = direction(gx, gy)
        whole = v.truncate_f32(angle)
        share = vote * (angle - v.to_f32(whole))
        v.store_i32(places + i * LANES32, (whole & (BINS - 1)) * LANES32 + v.iota_i32())
        v.store_f32(shares[0] + i * LANES32, vote - share)
        v.store_f32(shares[1] + i * LANES32, share)
    for i in range(first, DISC - first):
        for lane in range(LANES32):
            at = places[i * LANES32 + lane]
            histogram[at] += shares[0][i * LANES32 + lane]
            histogram[at + LANES32] += shares[1][i * LANES32 + lane]


cdef inline void smooth_bins(vf32* bins) noexcept nogil:
    """Blur a circular histogram whose first bin is repeated at its end."""
    cdef vf32 before = bins[BINS - 1], here
    cdef int i
    for i in range(BINS):
        here = bins[i]
        bins[i] = before + here + bins[i + 1]
        before = here
    bins[BINS] = bins[0]


cdef inline vi32 peaks_of(const vf32* bins) noexcept nogil:
    """Set bit i where bin i is a peak within 80% of the highest."""
    cdef vf32 floor = bins[0]
    cdef vi32 peaks = v.splat_i32(0), is_peak
    cdef int i
    for i in range(BINS):
        floor = v.max_f32(floor, bins[i])
    floor *= v.splat_f32(0.8)
    for i in range(BINS):
        is_peak = v.less_f32(v.max_f32(floor, bins[(i - 1) & (BINS - 1)]), bins[i])
        peaks |= is_peak & v.at_most_f32(bins[i + 1], bins[i]) & v.splat_i32(<uint32_t>1 << i)
    return peaks


cdef inline float peak_angle(const vf32* bins, int peak, int lane) noexcept nogil:
    """The top of the parabola through a peak, in radians from -pi to pi."""
    cdef float here = v.lane_f32(bins[peak], lane)
    cdef float rise = here - v.lane_f32(bins[(peak - 1) & (BINS - 1)], lane)
    cdef float fall = here - v.lane_f32(bins[peak + 1], lane)
    cdef float top = peak + (rise - fall) / (2 * (rise + fall))
    return (top - BINS * (top > BINS // 2)) * <float>(2 * M_PI / BINS)


cdef int orient_batch(
    const Planes* planes, const Keypoint* keypoints, int count, Keypoint* out
) noexcept nogil:
    cdef Grid grid
    cdef vf32 samples[2][DISC + 1]
    cdef vf32 bins[BINS + 1]
    cdef int row, inset, lane, written = 0, _
    place_grid(&grid, planes, keypoints, count, DISC + 1, DISC_SPACING)
    memset(bins, 0, sizeof(bins))
    for row in range(DISC + 1):
        inset = min(disc_insets[max(row - 1, 0)], disc_insets[min(row, DISC - 1)])
        sample_row(planes, &grid, row, inset, DISC + 1 - inset, samples[row & 1])
        if row:
            vote_row(samples[~row & 1], samples[row & 1], row - 1, <float*>bins)
    bins[0] = bins[BINS] = bins[0] + bins[BINS]
    for _ in range(SMOOTHINGS):
        smooth_bins(bins)
    cdef vi32 peaks = peaks_of(bins)
    cdef uint64_t remaining
    for lane in range(count):
        remaining = <uint32_t>v.lane_i32(peaks, lane)
        for _ in range(min(v.popcount(remaining), <int>MOST_ANGLES)):
            out[written] = keypoints[lane]
            out[written].angle = peak_angle(bins, pop_lowest(&remaining), lane)
            written += 1
    return written
