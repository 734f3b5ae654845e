# Vectors and queries in code space, where scores are cheap and their error is bounded.
#
# A vector x stands at y = (x - centre) * unit, after scaling to length 1 under cosine. Its code is
# y as float32, or the bytes nearest to y + offsets. Its score for a query is
#
#     bias[row] + query.scale * (the sum, over the columns, of what the `form` names)
#
# and adding query.constant gives the distance in code space, squared under l2 and cosine.

cdef enum:  # forms
    PRODUCTS, MINIMA, BITS, FLOAT_SQUARES, FLOAT_PRODUCTS, FLOAT_GAPS, UNCODED

cdef enum:
    WIDE = LANES8 >> 6  # byte products sum in int32, and bits are counted by the word
    SEGMENT = 128  # bytes; narrower levels sum each segment's two halves in int16
    LARGEST_QUERY_CODE = 64 + 63 * WIDE  # 2 * 64 * 255 fits an int16

cdef double ROUNDING = 2.0 ** -22  # a few roundings of a float32
cdef double FARTHEST = 1e15  # in code space; sums of squares stay finite


cdef struct Space:
    int metric
    int form
    int64_t dimension
    int64_t padded  # the dimension, in whole segments
    double* centre
    const float* offsets  # whole numbers, padded with zeros
    double unit
    double error  # the farthest that any code is from its vector
    double radius  # the longest y
    double reach  # the longest half of a segment of any y
    float* point  # scratch: one y, padded with zeros
    float* widened  # scratch


cdef struct Summary:
    double bias
    double error
    double square
    double half_square


cdef struct Query:
    uint8_t* code
    int32_t* starts  # each segment's two int16 sums start here, which takes the offsets out
    float scale
    float threshold  # rows that score higher cannot be among the nearest
    int64_t size  # of the shortlist
    float* scores
    int32_t* places
    double constant
    double rounding  # how far float32 may move a score
    double error  # how far coding may move a distance in code space
    double gain  # from a true distance to one in code space
    double shift
    int64_t patience  # the rechecks left
    const char* vector
    TopK top


cdef inline void move(
    const real* x, double factor, const double* centre, double unit, int64_t n, float* y
) noexcept nogil:
    cdef int64_t i
    if centre == NULL:
        for i in range(n):
            y[i] = <float>(x[i] * factor)
    else:
        for i in range(n):
            y[i] = <float>((x[i] * factor - centre[i]) * unit)


cdef double place(Space* space, const void* vector, int dtype, bint direction) noexcept nogil:
    """Set `space.point` to y, or to the vector's direction. Return the factor on its length."""
    cdef int64_t n = space.dimension
    cdef const double* centre = NULL if direction else space.centre
    cdef double factor = 1
    if direction or space.metric == COSINE:
        factor = inverse_length(vector, dtype, n)
    if dtype == FLOAT64:
        move(<const double*>vector, factor, centre, space.unit, n, space.point)
    else:
        move(as_floats(vector, dtype, n, space.widened), factor, centre, space.unit, n, space.point)
    return factor


cdef inline float first_half(vf32 sums) noexcept nogil:
    """The sum of the first two of every four lanes, which share an int16 in the narrow kernel."""
    return v.sum_f32(<vf32>(<vi32>sums & v.equal_i32(v.iota_i32() & 2, v.splat_i32(0))))


cdef inline void add_segment(Summary* summary, vf32 squares) noexcept nogil:
    cdef double whole = v.sum_f32(squares), half = first_half(squares)
    summary.square += whole
    summary.half_square = max(summary.half_square, half, whole - half)


cdef inline Summary measure_point(Space* space) noexcept nogil:
    cdef Summary summary = Summary(0, 0, 0, 0)
    cdef vf32 squares, y
    cdef int64_t segment, i
    for segment in range(space.padded // SEGMENT):
        squares = v.splat_f32(0)
        for i in range(SEGMENT // LANES32):
            y = v.load_f32(space.point + segment * SEGMENT + i * LANES32)
            squares += y * y
        add_segment(&summary, squares)
    return summary


cdef Summary round_to_bytes(Space* space, uint8_t* code) noexcept nogil:
    """Write the padded code of `space.point`."""
    cdef Summary summary = Summary(0, 0, 0, 0)
    cdef vf32 squares, sums, errors, offset, y, gap, top = v.splat_f32(255)
    cdef vi32 rounded
    cdef int64_t segment, i, at
    for segment in range(space.padded // SEGMENT):
        squares = sums = errors = v.splat_f32(0)
        for i in range(SEGMENT // LANES32):
            at = segment * SEGMENT + i * LANES32
            offset = v.load_f32(space.offsets + at)
            y = v.load_f32(space.point + at)
            rounded = v.round_f32(v.max_f32(v.min_f32(y + offset, top), v.splat_f32(0)))
            v.store_i32_u8(code + at, rounded)
            sums += v.to_f32(rounded)
            gap = v.to_f32(rounded) - offset - y
            errors += v.abs_f32(gap) if space.metric == L1 else gap * gap
            y = v.to_f32(rounded) - offset
            squares += y * y
        add_segment(&summary, squares)
        summary.error += v.sum_f32(errors)
        if space.metric == L1:
            summary.bias += v.sum_f32(sums)
    if space.metric != L1:
        summary.error = sqrt(summary.error)
        summary.bias = 0 if space.metric == DOT else summary.square
    return summary


cdef inline double zero_bias(Space* space, double factor) noexcept nogil:
    """Under cosine, a zero vector stands in a dimension of its own, at right angles to all."""
    return space.unit * space.unit if space.metric == COSINE and factor == 0 else 0


cdef void code_query_products(
    Space* space, Query* query, double length, double step
) noexcept nogil:
    """Round `space.point` to signed multiples of a step so large that no sum can overflow."""
    cdef vf32 most = v.splat_f32(0), errors = most, squares, shifts, y, code
    cdef double square = 0, shift = 0, whole, half
    cdef int64_t segment, i, at
    for i in range(space.padded // LANES32):
        most = v.max_f32(most, v.abs_f32(v.load_f32(space.point + i * LANES32)))
    step = <float>max(step, v.highest_f32(most) / <double>LARGEST_QUERY_CODE)
    cdef vf32 steps = v.splat_f32(<float>step), inverse = v.splat_f32(<float>(1 / step))
    for segment in range(space.padded // SEGMENT):
        squares = shifts = v.splat_f32(0)
        for i in range(SEGMENT // LANES32):
            at = segment * SEGMENT + i * LANES32
            y = v.load_f32(space.point + at)
            code = v.to_f32(v.round_f32(y * inverse))
            v.store_i32_u8(query.code + at, v.round_f32(y * inverse) & 255)
            errors += (y - code * steps) * (y - code * steps)
            squares += code * code
            shifts += code * v.load_f32(space.offsets + at)
        square += v.sum_f32(squares)
        whole = v.sum_f32(shifts)
        half = first_half(shifts)
        query.starts[segment] = <int32_t>(
            <uint32_t><int32_t>(half - whole) << 16 | <uint32_t><int32_t>-half & 0xFFFF
        )
        shift += whole if WIDE else 0
    cdef double error = sqrt(v.sum_f32(errors)) + ROUNDING * length
    query.scale = <float>(-step if space.metric == DOT else -2 * step)
    query.constant -= query.scale * shift
    query.rounding = -query.scale * 255 * sqrt(square * space.dimension)
    if space.metric == DOT:
        query.error += error * space.radius + space.error
    else:
        query.constant += step * step * square
        query.rounding += space.radius * space.radius
        query.error += error + space.error


cdef void code_query_bits(Space* space, Query* query) noexcept nogil:
    """Narrow levels count bits by the nibble, so each word becomes two."""
    cdef int64_t i
    cdef uint32_t word
    cdef uint32_t* words = <uint32_t*>query.code
    memset(query.code, 0, space.padded)
    memcpy(query.code, query.vector, space.dimension)
    if not WIDE:
        for i in range((space.dimension - 1) // 4, -1, -1):
            word = words[i]
            words[2 * i] = word & 0x0F0F0F0F
            words[2 * i + 1] = word >> 4 & 0x0F0F0F0F


cdef bint code_query(Space* space, Query* query, int dtype) noexcept nogil:
    """Fill in all that scoring needs. Return False if the query is out of the codes' range."""
    cdef int64_t n = space.dimension
    query.scale = query.gain = 1
    query.constant = query.rounding = query.error = query.shift = 0
    if space.form == UNCODED:
        return False
    if space.form == BITS:
        code_query_bits(space, query)
        return True
    cdef double factor = place(space, query.vector, dtype, space.metric == DOT)
    cdef Summary summary = measure_point(space)
    cdef double length = sqrt(summary.square), step = 1e-6
    if not length < FARTHEST:
        return False
    query.constant = zero_bias(space, factor)
    query.gain = space.unit
    if space.metric == DOT:
        query.gain *= factor if factor else 1
        query.shift = query.gain * sum_of_terms(DOT, query.vector, dtype, space.centre, FLOAT64, n)
        query.error = 1e-15 * n * space.unit * sqrt(dot(space.centre, space.centre, n))
    if space.form == PRODUCTS:
        if not WIDE:  # Rounding lengthens a half by 4 at most.
            step = max(step, sqrt(summary.half_square) / (32700 / max(space.reach, 1.0) - 4))
        if dtype <= INT8 and space.unit == 1 and space.metric == L2:
            step = max(step, 1.0)
        code_query_products(space, query, length, step)
    elif space.form == MINIMA:
        summary = round_to_bytes(space, query.code)
        query.scale = -2
        query.constant = summary.bias
        query.rounding = 510 * n
        query.error = summary.error + space.error + ROUNDING * sqrt(n) * (length + space.radius)
    else:
        memcpy(query.code, space.point, 4 * n)
        if space.metric == DOT:
            query.scale = -1
            query.error += ROUNDING * (n + 2) * space.radius
        else:
            query.error = ROUNDING * sqrt(n) * (length + space.radius) + 1 / FARTHEST
    query.rounding *= ROUNDING * (space.padded // SEGMENT + 2)
    if space.metric == COSINE:  # True distances are rounded too, and near 0 that matters.
        query.rounding += 1e-15 * n * space.unit * space.unit
    query.error *= 1.001
    return query.error + query.rounding + fabs(query.shift) + query.gain < INFINITY


cdef inline bint is_squared(Space* space) noexcept nogil:
    return space.metric == L2 or space.metric == COSINE


cdef inline double raised(Space* space, double x) noexcept nogil:
    """Allows for rounding that is relative to the distance."""
    return x + fabs(x) * ROUNDING * (space.dimension + 2 if space.form > BITS else 1)


cdef inline double farthest_at(Space* space, Query* query, double score) noexcept nogil:
    """The distance in code space that no row with this score exceeds."""
    score = raised(space, score + query.constant + query.rounding)
    return (sqrt(max(score, 0.0)) if is_squared(space) else score) + query.error


cdef inline double in_code_space(Space* space, Query* query, double distance) noexcept nogil:
    if space.metric == COSINE:
        distance = sqrt(2 * max(distance, 0.0))
    return query.gain * distance + query.shift


cdef inline void tighten(Space* space, Query* query, double distance) noexcept nogil:
    """Lower the threshold to the highest score of a row at this distance in code space."""
    distance += query.error
    cdef double score = raised(space, distance * distance if is_squared(space) else distance)
    score += query.rounding - query.constant
    score += fabs(score) * ROUNDING + 1e-30
    if score < query.threshold:
        query.threshold = <float>score


cdef object open_space(Space* space, coding):
    """Fill in `space`, and return the scratch memory that it points to."""
    space.metric = coding.metric
    space.form = coding.form
    space.dimension = coding.vectors.shape[1]
    space.padded = round_up(space.dimension, SEGMENT)
    space.centre = f64_data(coding.centre)
    space.unit, space.error, space.radius, space.reach = coding.scales
    scratch = np.zeros(3 * space.padded, np.float32)
    space.point = f32_data(scratch)
    space.widened = space.point + space.padded
    space.offsets = space.widened + space.padded
    if coding.offsets is not None:
        memcpy(<float*>space.offsets, f32_data(coding.offsets), 4 * space.dimension)
    return scratch


cdef inline void widen_ranges(const real* x, double factor, int64_t n, double* low) noexcept nogil:
    cdef int64_t i
    cdef double value
    for i in range(n):
        value = x[i] * factor
        low[i] = min(low[i], value)
        low[n + i] = max(low[n + i], value)
        low[2 * n + i] += value


def column_ranges(vectors, int dtype, int metric):
    """Return each column's minimum, maximum and sum, of unit vectors under cosine."""
    cdef int64_t count = len(vectors), n = vectors.shape[1], row
    ranges = np.repeat([[INFINITY], [-INFINITY], [0.0]], n, axis=1)
    scratch = np.empty(n, np.float32)
    cdef const char* vector = <char*>any_data(vectors)
    cdef double* low = f64_data(ranges)
    cdef float* widened = f32_data(scratch)
    cdef double factor
    with nogil:
        for row in range(count):
            factor = inverse_length(vector, dtype, n) if metric == COSINE else 1
            if dtype == FLOAT64:
                widen_ranges(<const double*>vector, factor, n, low)
            else:
                widen_ranges(as_floats(vector, dtype, n, widened), factor, n, low)
            vector += n * item_size(dtype)
    return ranges


def encode(coding, int64_t start, int64_t stop):
    """Write some rows' codes and biases; return their largest error, radius and reach."""
    cdef Space space
    _scratch = open_space(&space, coding)
    cdef int dtype = coding.dtype
    cdef int64_t n = space.dimension, row
    cdef const char* vectors = <char*>any_data(coding.vectors)
    cdef uint8_t* codes = <uint8_t*>any_data(coding.codes)
    cdef float* biases = f32_data(coding.biases)
    cdef Summary summary, most = Summary(0, 0, 0, 0)
    cdef double extra
    with nogil:
        for row in range(start, stop):
            extra = zero_bias(&space, place(&space, vectors + row * n * item_size(dtype), dtype, 0))
            if space.form > BITS:
                summary = measure_point(&space)
                memcpy(codes + row * n * 4, space.point, n * 4)
            else:
                summary = round_to_bytes(&space, <uint8_t*>space.widened)
                if codes != NULL:
                    memcpy(codes + row * n, space.widened, n)
            biases[row] = <float>(summary.bias + extra)
            most.error = max(most.error, summary.error)
            most.square = max(most.square, summary.square + extra)
            most.half_square = max(most.half_square, summary.half_square)
    return most.error + ROUNDING * sqrt(most.square), sqrt(most.square), sqrt(most.half_square)
