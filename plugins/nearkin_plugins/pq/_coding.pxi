# From residuals to codes, and from codes to their places in the lists.

cdef enum:
    WORDS = 256
    SWEEPS = 3


cdef inline uint8_t _cheapest(
    const float* costs, const float* along, float rest, float weight
) noexcept nogil:
    """The word of least cost, plus `weight` times the square of the error along the vector."""
    cdef vf32 even = v.splat_f32(INFINITY), odd = even, cost, error
    cdef vi32 words = v.iota_i32()
    cdef int at
    cdef float least
    cdef uint32_t bits
    for at in range(WORDS // LANES32):
        cost = v.load_f32(costs + at * LANES32)
        if along != NULL:
            error = v.splat_f32(rest) + v.load_f32(along + at * LANES32)
            cost += v.splat_f32(weight) * error * error
        # A word's number rides in the lowest bits of its cost.
        cost = <vf32>((<vi32>cost & v.splat_i32(-WORDS)) | words)
        even, odd = odd, v.min_f32(even, cost)
        words += v.splat_i32(LANES32)
    least = v.lowest_f32(v.min_f32(even, odd))
    memcpy(&bits, &least, 4)
    return <uint8_t>bits


cdef inline void _descend(
    const float* costs, const float* along, float error, float weight, int64_t size, uint8_t* code
) noexcept nogil:
    """Lower the anisotropic loss one byte at a time. `error` starts as that of a code of zeros."""
    cdef int64_t part, _sweep
    cdef uint8_t word
    cdef bint changed
    for part in range(size):
        error += along[part * WORDS + code[part]]
    for _sweep in range(SWEEPS):
        changed = False
        for part in range(size):
            error -= along[part * WORDS + code[part]]
            word = _cheapest(costs + part * WORDS, along + part * WORDS, error, weight)
            error += along[part * WORDS + word]
            changed |= word != code[part]
            code[part] = word
        if not changed:
            break


def encode(residuals, directions, float extra, panels, norms, zeros, scratch, out):
    cdef Matrices book = _matrices(panels, norms), plain = _matrices(panels, zeros), one = book
    cdef const float* x = f32_data(residuals)
    cdef const float* units = f32_data(directions)
    cdef float* costs = f32_data(scratch)
    cdef uint8_t* codes = u8_data(out)
    cdef int64_t count = len(residuals), step = residuals.shape[1], size = book.parts
    cdef int64_t first = 0, rows, row, part, at, table = size * WORDS
    cdef float* along = costs + ROWS * table
    one.parts = 1
    with nogil:
        while first < count and units == NULL:  # One codebook at a time stays in the cache.
            rows = min(16 * ROWS, count - first)
            for part in range(size):
                one.panels = book.panels + part * book.depth * WORDS
                one.offsets = book.offsets + part * WORDS
                row = first
                while row < first + rows:
                    _multiply(
                        &one, x + row * step + part * book.depth, step,
                        min(<int64_t>ROWS, count - row), costs,
                    )
                    for at in range(min(<int64_t>ROWS, count - row)):
                        codes[(row + at) * size + part] = _cheapest(costs + at * WORDS, NULL, 0, 0)
                    row += ROWS
            first += rows
        while first < count:
            rows = min(<int64_t>ROWS, count - first)
            _multiply(&book, x + first * step, step, rows, costs)
            _multiply(&plain, units + first * step, step, rows, along)
            for row in range(rows):
                at = first + row
                for part in range(size):
                    codes[at * size + part] = _cheapest(
                        costs + row * table + part * WORDS, NULL, 0, 0
                    )
                # The panels hold -2 times the codewords, so errors are doubled here.
                _descend(
                    costs + row * table, along + row * table,
                    2 * dot_f32(x + at * step, units + at * step, step), extra / 4, size,
                    codes + at * size,
                )
            first += rows


def decode(codes, codewords, out):
    cdef const uint8_t* code = u8_data(codes)
    cdef const float* words = f32_data(codewords)
    cdef const float* word
    cdef float* target = f32_data(out)
    cdef int64_t count = len(codes), size = len(codewords), depth = codewords.shape[2]
    cdef int64_t row, part, i
    with nogil:
        for row in range(count):
            for part in range(size):
                word = words + (part * WORDS + code[row * size + part]) * depth
                for i in range(depth):
                    target[(row * size + part) * depth + i] = word[i]


def accumulate(values, codes, out):
    cdef const uint8_t* code = u8_data(codes)
    cdef const float* source = f32_data(values)
    cdef float* sums = f32_data(out)
    cdef float* word
    cdef int64_t count = len(codes), size = len(out), depth = out.shape[2], row, part, i
    with nogil:
        for row in range(count):
            for part in range(size):
                word = sums + (part * WORDS + code[row * size + part]) * depth
                for i in range(depth):
                    word[i] += source[(row * size + part) * depth + i]


def place(codes, labels, new_rows, new_biases, cursors, blocks, rows, biases):
    cdef const uint8_t* code = u8_data(codes)
    cdef const uint32_t* label = u32_data(labels)
    cdef const uint32_t* row_in = u32_data(new_rows)
    cdef const float* bias_in = f32_data(new_biases)
    cdef int64_t* cursor = i64_data(cursors)
    cdef uint8_t* block = u8_data(blocks)
    cdef uint32_t* row_out = u32_data(rows)
    cdef float* bias_out = f32_data(biases)
    cdef int64_t count = len(codes), size = codes.shape[1], at, slot, part
    with nogil:
        for at in range(count):
            slot = cursor[label[at]]
            cursor[label[at]] += 1
            for part in range(size):
                block[(slot // BLOCK * size + part) * BLOCK + slot % BLOCK] = code[at * size + part]
            if row_out != NULL:
                row_out[slot] = row_in[at]
            if bias_out != NULL:
                bias_out[slot] = bias_in[at]
