# Products of vectors with centroids and codewords. Each is summed in one fixed order, so that,
# unlike with BLAS, a query's answer does not depend on its batch.

# `parts` matrices of `depth` rows and `width` columns, each for its own run of a vector's values.
# They are stored as (parts, width / PANEL, depth, PANEL), with (parts, width) offsets to add.
cdef struct Matrices:
    const float* panels
    const float* offsets
    int64_t parts
    int64_t depth
    int64_t width

# How vectors are brought near the origin and to about unit size, and padded with zeros.
cdef struct Frame:
    const double* mean
    double scale
    bint normalize
    int64_t dimension
    int64_t padded


cdef Matrices _matrices(panels, offsets) except *:
    parts, count, depth, _ = panels.shape
    return Matrices(f32_data(panels), f32_data(offsets), parts, depth, count * PANEL)


cdef inline void _multiply_tile(
    const float* x, int64_t x_step, const float* panel, const float* offsets, int64_t depth,
    float* out, int64_t out_step, const int rows, const int vectors,
) noexcept nogil:
    cdef vf32 sums[16]
    cdef vf32 value
    cdef int row, column
    cdef int64_t at
    for row in range(rows):
        for column in range(vectors):
            sums[row * vectors + column] = v.load_f32(offsets + column * LANES32)
    for at in range(depth):
        for row in range(rows):
            value = v.splat_f32(x[row * x_step + at])
            for column in range(vectors):
                sums[row * vectors + column] += value * v.load_f32(panel + column * LANES32)
        panel += PANEL
    for row in range(rows):
        for column in range(vectors):
            v.store_f32(out + row * out_step + column * LANES32, sums[row * vectors + column])


cdef void _multiply(
    const Matrices* matrices, const float* x, int64_t x_step, int64_t count, float* out
) noexcept nogil:
    """Fill (count, parts, width) with each vector's products, plus the offsets."""
    cdef int64_t depth = matrices.depth, step = matrices.parts * matrices.width
    cdef int64_t part, _panel, row, lane, column = 0
    cdef const float* panel = matrices.panels
    cdef const float* offsets = matrices.offsets
    for part in range(matrices.parts):
        for _panel in range(matrices.width // PANEL):
            row = 0
            while LANES32 == 16 and row + 2 * ROWS <= count:  # There are registers for more.
                _multiply_tile(
                    x + row * x_step + part * depth, x_step, panel, offsets + column, depth,
                    out + row * step + column, step, 2 * ROWS, 2,
                )
                row += 2 * ROWS
            while row + ROWS <= count:
                lane = 0
                while lane < PANEL:
                    _multiply_tile(
                        x + row * x_step + part * depth, x_step, panel + lane,
                        offsets + column + lane, depth, out + row * step + column + lane, step,
                        ROWS, 2,
                    )
                    lane += 2 * LANES32
                row += ROWS
            while row < count:
                _multiply_tile(
                    x + row * x_step + part * depth, 0, panel, offsets + column, depth,
                    out + row * step + column, 0, 1, PANEL // LANES32,
                )
                row += 1
            panel += depth * PANEL
            column += PANEL


cdef inline double _unit_scale(
    const void* vector, int dtype, const float* narrow, int64_t n
) noexcept nogil:
    """One over the vector's length; 0 if it has none."""
    cdef const double* wide = <const double*>vector
    cdef double squared = dot(wide, wide, n) if dtype == FLOAT64 else dot(narrow, narrow, n)
    return 1 / sqrt(squared) if 0 < squared < INFINITY else 0


cdef inline double _center(
    const Frame* frame, const void* vector, int dtype, float* out
) noexcept nogil:
    """Bring a vector into the frame, and return what it was first multiplied by."""
    cdef int64_t i, n = frame.dimension
    cdef const float* narrow = as_floats(vector, dtype, n, out)
    cdef double unit = _unit_scale(vector, dtype, narrow, n) if frame.normalize else 1
    cdef double scale = frame.scale
    cdef float most = 1e12  # Squares must stay finite.
    if dtype == FLOAT64:
        for i in range(n):
            out[i] = <float>(((<const double*>vector)[i] * unit - frame.mean[i]) * scale)
    else:
        for i in range(n):
            out[i] = <float>((narrow[i] * unit - frame.mean[i]) * scale)
    for i in range(n):
        out[i] = max(-most, min(most, out[i]))
    for i in range(n, frame.padded):
        out[i] = 0
    return unit


def center(vectors, int dtype, mean, double scale, bint normalize, out):
    cdef Frame frame = Frame(f64_data(mean), scale, normalize, len(mean), out.shape[1])
    cdef const char* source = <const char*>any_data(vectors[0])
    cdef int64_t row, count = len(vectors), step = vectors.strides[0]
    cdef float* target = f32_data(out)
    with nogil:
        for row in range(count):
            _center(&frame, source + row * step, dtype, target + row * frame.padded)


def multiply(vectors, panels, offsets, out):
    cdef Matrices matrices = _matrices(panels, offsets)
    cdef const float* x = f32_data(vectors)
    cdef float* target = f32_data(out)
    cdef int64_t first = 0, count = len(vectors), step = vectors.shape[1]
    cdef int64_t width = matrices.parts * matrices.width, rows
    with nogil:
        while first < count:
            rows = min(32, count - first)
            _multiply(&matrices, x + first * step, step, rows, target + first * width)
            first += 32
