# Splatting, blurring and slicing. A vertex holds `width` floats: 1, 4, or whole vectors.

cdef inline void widen(const uint16_t* weights, int size, float gain, float* out) noexcept nogil:
    cdef int i = 0
    while i < size:
        v.store_f32(out + i, v.to_f32(v.load_u16_i32(weights + i)) * v.splat_f32(gain / <int>ONE))
        i += LANES32


cdef inline void splat_block(
    int sides, int64_t width, int count, const uint16_t* corners, const float* weights,
    const float* rows, float* vertices
) noexcept nogil:
    cdef int i, k
    cdef int64_t c
    cdef float* at
    cdef float single
    cdef f32x4 four
    cdef vf32 many
    if width == 1:
        for i in range(count):
            single = rows[i]
            for k in range(sides):
                vertices[corners[k * BLOCK + i]] += weights[k * BLOCK + i] * single
    elif width == 4:
        for i in range(count):
            four = v.load_f32x4(rows + 4 * i)
            for k in range(sides):
                at = vertices + 4 * <int64_t>corners[k * BLOCK + i]
                v.store_f32x4(at, v.load_f32x4(at) + v.splat_f32x4(weights[k * BLOCK + i]) * four)
    else:
        for i in range(count):
            c = 0
            while c < width:
                many = v.load_f32(rows + i * width + c)
                for k in range(sides):
                    at = vertices + width * corners[k * BLOCK + i] + c
                    v.store_f32(at, v.load_f32(at) + v.splat_f32(weights[k * BLOCK + i]) * many)
                c += LANES32


cdef inline void slice_block(
    int sides, int64_t width, int count, const uint16_t* corners, const float* weights,
    const float* vertices, float* rows
) noexcept nogil:
    cdef int i, k
    cdef int64_t c
    cdef float single
    cdef f32x4 four
    cdef vf32 many
    if width == 1:
        for i in range(count):
            single = 0
            for k in range(sides):
                single += weights[k * BLOCK + i] * vertices[corners[k * BLOCK + i]]
            rows[i] = single
    elif width == 4:
        for i in range(count):
            four = v.splat_f32x4(0)
            for k in range(sides):
                four += v.splat_f32x4(weights[k * BLOCK + i]) * v.load_f32x4(
                    vertices + 4 * <int64_t>corners[k * BLOCK + i]
                )
            v.store_f32x4(rows + 4 * i, four)
    else:
        for i in range(count):
            c = 0
            while c < width:
                many = v.splat_f32(0)
                for k in range(sides):
                    many += v.splat_f32(weights[k * BLOCK + i]) * v.load_f32(
                        vertices + width * corners[k * BLOCK + i] + c
                    )
                v.store_f32(rows + i * width + c, many)
                c += LANES32


cdef inline void divide_by_last(float* rows, int64_t width) noexcept nogil:
    cdef int64_t i = 0, c
    cdef vf32 sums
    cdef float share
    if width == 4:
        while i < 4 * BLOCK:
            sums = v.load_f32(rows + i)
            v.store_f32(
                rows + i,
                sums / v.max_f32(v.permute_f32(sums, v.iota_i32() | 3), v.splat_f32(1e-35)),
            )
            i += LANES32
        return
    for i in range(BLOCK):
        share = 1 / max(rows[i * width + width - 1], <float>1e-35)
        for c in range(width):
            rows[i * width + c] *= share


def splat(piece, values, scratch, vertices):
    """Adds a piece's values to its vertices. `scratch`, (BLOCK, width), gives the spare channels."""
    cdef const uint16_t* corners = u16_data(piece.corners)
    cdef const uint16_t* weights = u16_data(piece.weights)
    cdef Pixels pixels = pixels_of(values)
    cdef float* staged = f32_data(scratch)
    cdef float* target = f32_data(vertices)
    cdef int sides = piece.corners.shape[1], count
    cdef int64_t c, width = vertices.shape[1], first = piece.start, stop = piece.stop
    cdef const float* rows = staged
    cdef float shares[(MOST_AXES + 1) * BLOCK]
    with nogil:
        while first < stop:
            count = min(stop - first, <int64_t>BLOCK)
            if pixels.channels == width and pixels.itemsize == 4:
                rows = <float*>pixels.data + first * width
            else:
                for c in range(pixels.channels):
                    read_channel(&pixels, c, first, count, 1, staged + c, width)
            widen(weights, sides * BLOCK, 1, shares)
            if sides == 6:  # Colour photos get an unrolled copy.
                splat_block(6, width, count, corners, shares, rows, target)
            else:
                splat_block(sides, width, count, corners, shares, rows, target)
            corners += sides * BLOCK
            weights += sides * BLOCK
            first += BLOCK


def slice_(piece, vertices, float gain, bint normalize, scratch, out):
    """Writes a piece's rows of `out`; to normalise is to divide by the vertices' last channel."""
    cdef const uint16_t* corners = u16_data(piece.corners)
    cdef const uint16_t* weights = u16_data(piece.weights)
    cdef Pixels pixels = pixels_of(out)
    cdef const float* source = f32_data(vertices)
    cdef float* rows = f32_data(scratch)
    cdef int sides = piece.corners.shape[1], count
    cdef int64_t c, width = vertices.shape[1], first = piece.start, stop = piece.stop
    cdef bint direct = pixels.channels == width and pixels.itemsize == 4
    cdef float shares[(MOST_AXES + 1) * BLOCK]
    with nogil:
        while first < stop:
            count = min(stop - first, <int64_t>BLOCK)
            if direct:
                rows = <float*>pixels.data + first * width
            widen(weights, sides * BLOCK, gain, shares)
            if sides == 6:
                slice_block(6, width, count, corners, shares, source, rows)
            else:
                slice_block(sides, width, count, corners, shares, source, rows)
            if normalize:
                divide_by_last(rows, width)
            for c in range(0 if direct else pixels.channels):
                write_channel(&pixels, c, first, count, rows + c, width)
            corners += sides * BLOCK
            weights += sides * BLOCK
            first += BLOCK


def add_rows(rows, numbers, vertices):
    """vertices[numbers] += rows"""
    cdef const float* source = f32_data(rows)
    cdef const int32_t* at = i32_data(numbers)
    cdef float* target = f32_data(vertices)
    cdef int64_t i, c, count = len(rows), width = rows.shape[1]
    cdef float* row
    with nogil:
        for i in range(count):
            row = target + at[i] * width
            if width == 1:
                row[0] += source[i]
            for c in range(0, width - 3, 4):
                v.store_f32x4(row + c, v.load_f32x4(row + c) + v.load_f32x4(source + i * width + c))


def blur(vertices, ahead, behind, out, int64_t start, int64_t stop):
    """Applies [1, 2, 1] / 4 along one direction, to a range of vertices."""
    cdef const float* source = f32_data(vertices)
    cdef const int32_t* forward = i32_data(ahead)
    cdef const int32_t* backward = i32_data(behind)
    cdef float* target = f32_data(out)
    cdef int64_t i, c, width = vertices.shape[1]
    cdef f32x4 centre, sides
    with nogil:
        for i in range(start, stop):
            if width == 1:
                target[i] = (2 * source[i] + source[forward[i]] + source[backward[i]]) / 4
            for c in range(0, width - 3, 4):
                centre = v.load_f32x4(source + i * width + c)
                sides = v.load_f32x4(source + forward[i] * width + c)
                sides += v.load_f32x4(source + backward[i] * width + c)
                v.store_f32x4(target + i * width + c, (centre + centre + sides) * v.splat_f32x4(0.25))
