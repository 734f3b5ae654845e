# A pool is a row of floats: its count of points, their centroid as (z, y, x) and features, and the
# sums of their values. Coordinates are scaled so that a squared difference comes straight off the
# code of rough_exp. Pools are in the order of their blocks, so those of a row of blocks are a run.

from libc.math cimport ceil, floor, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset
from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport f32_data, f64_data, i32_data, i64_data
from nearkin.simd.vector cimport LANES32, vf32
from nearkin_plugins.kernels.channels cimport Pixels, pixels_of, write_channel
from nearkin_plugins.kernels.rough_exp cimport rough_exp, rough_unit, rough_zero

cdef enum:
    FEATURES = 4  # where they start in a pool
    MOST_FEATURES = 8
    GROUP = 4  # the channels that are summed in one pass
    # A tile is two rows of this many points, at every SIMD level, and has one set of blocks.
    TILE = 16


cdef struct Cuts:
    const int64_t* shape
    const int64_t* block
    const int64_t* blocks
    const double* steps
    Pixels guide
    const double* scales
    const double* lows
    const int64_t* cubes
    double side
    double reach
    double unit  # of the pools' coordinates, in a sigma


cdef struct Tile:
    int64_t z, y, x
    float features[2][MOST_FEATURES][TILE]
    float sums[2][GROUP + 1][TILE]  # the weights' own sum first


cdef Cuts cuts_of(cuts) except *:
    cdef const int64_t* geometry = i64_data(cuts.geometry)
    return Cuts(
        geometry, geometry + 3, geometry + 6, f64_data(cuts.steps), pixels_of(cuts.features),
        f64_data(cuts.scales), f64_data(cuts.lows), i64_data(cuts.cubes), cuts.side, cuts.reach,
        sqrt(0.5 * rough_unit()),
    )


cdef inline double number_at(const Pixels* pixels, int64_t at) noexcept nogil:
    if pixels.itemsize == 1:
        return (<uint8_t*>pixels.data)[at]
    return (<float*>pixels.data)[at] if pixels.itemsize == 4 else (<double*>pixels.data)[at]


cdef inline double feature_at(const Cuts* cuts, int64_t point, int64_t c) noexcept nogil:
    return number_at(&cuts.guide, point * cuts.guide.channels + c) * cuts.scales[c] - cuts.lows[c]


cdef inline int64_t pool_block(
    Cuts cuts, int64_t features, Pixels values, int64_t channels, const int64_t* corner,
    int32_t* numbers, int64_t earlier, double* totals
) noexcept nogil:
    """Sums a block's points by cube, and returns the count of pools.

    `numbers` holds 1 + the latest pool of each cube, which is stale up to the `earlier` pools.
    """
    cdef int64_t z, y, x, c, point, cube, count = 0, width = FEATURES + features + channels
    cdef double own[MOST_FEATURES]
    cdef double inverse = 1 / cuts.side
    cdef double* total
    for z in range(corner[0], min(corner[0] + cuts.block[0], cuts.shape[0])):
        for y in range(corner[1], min(corner[1] + cuts.block[1], cuts.shape[1])):
            for x in range(corner[2], min(corner[2] + cuts.block[2], cuts.shape[2])):
                point, cube = (z * cuts.shape[1] + y) * cuts.shape[2] + x, 0
                for c in range(features):
                    own[c] = feature_at(&cuts, point, c)
                    cube *= cuts.cubes[c]
                    cube += max(min(<int64_t>(own[c] * inverse), cuts.cubes[c] - 1), 0)
                if numbers[cube] <= earlier:
                    memset(totals + count * width, 0, width * sizeof(double))
                    count += 1
                    numbers[cube] = earlier + count
                total = totals + (numbers[cube] - earlier - 1) * width
                total[0] += 1
                total[1] += z
                total[2] += y
                total[3] += x
                for c in range(features):
                    total[FEATURES + c] += own[c]
                for c in range(channels):
                    total[FEATURES + features + c] += number_at(&values, point * channels + c)
    return count


def pool(description, values, int64_t start, int64_t stop, numbers, totals, counts, pools):
    """Writes the pools of a range of blocks, and each block's count. Returns the total count."""
    cdef Cuts cuts = cuts_of(description)
    cdef Pixels source = pixels_of(values)
    cdef int32_t* number = i32_data(numbers)
    cdef double* total = f64_data(totals)
    cdef int64_t* count = i64_data(counts)
    cdef float* row = f32_data(pools)
    cdef int64_t block, i, c, made = 0, width = pools.shape[1], features = cuts.guide.channels
    cdef int64_t corner[3]
    cdef double share
    with nogil:
        for block in range(start, stop):
            corner[0] = block // cuts.blocks[2] // cuts.blocks[1] * cuts.block[0]
            corner[1] = block // cuts.blocks[2] % cuts.blocks[1] * cuts.block[1]
            corner[2] = block % cuts.blocks[2] * cuts.block[2]
            if features == 3 and source.channels == 3:
                count[block] = pool_block(cuts, 3, source, 3, corner, number, made, total)
            else:
                count[block] = pool_block(
                    cuts, features, source, source.channels, corner, number, made, total
                )
            made += count[block]
            for i in range(count[block]):
                share = cuts.unit / total[i * width]
                for c in range(width):
                    row[c] = <float>total[i * width + c]
                for c in range(1, FEATURES):
                    row[c] = <float>(total[i * width + c] * share * cuts.steps[c - 1])
                for c in range(FEATURES, FEATURES + features):
                    row[c] = <float>(total[i * width + c] * share)
                row += width
    return made


cdef inline void add_pools(
    const Cuts* cuts, Tile* tile, int lane, int features, int channels, const float* pool,
    const float* stop, int64_t width, int64_t values
) noexcept nogil:
    """Adds a run of pools to one vector of each of the tile's rows."""
    cdef vf32 own[2][MOST_FEATURES]
    cdef vf32 sums[2][GROUP + 1]
    cdef vf32 y[2]
    cdef vf32 step, shared, code, weight
    cdef vf32 z = v.splat_f32(<float>(tile.z * cuts.steps[0] * cuts.unit))
    cdef vf32 x = v.iota_f32() * v.splat_f32(<float>(cuts.steps[2] * cuts.unit))
    cdef int k, c
    x += v.splat_f32(<float>((tile.x + lane) * cuts.steps[2] * cuts.unit))
    for k in range(2):
        y[k] = v.splat_f32(<float>((tile.y + k) * cuts.steps[1] * cuts.unit))
        for c in range(features):
            own[k][c] = v.load_f32(&tile.features[k][c][lane])
        for c in range(channels + 1):
            sums[k][c] = v.load_f32(&tile.sums[k][c][lane])
    while pool < stop:
        step = z - v.splat_f32(pool[1])
        shared = v.splat_f32(rough_zero()) - step * step
        step = x - v.splat_f32(pool[3])
        shared -= step * step
        for k in range(2):
            step = y[k] - v.splat_f32(pool[2])
            code = shared - step * step
            for c in range(features):
                step = own[k][c] - v.splat_f32(pool[FEATURES + c])
                code -= step * step
            weight = rough_exp(code)
            sums[k][0] += weight * v.splat_f32(pool[0])
            for c in range(channels):
                sums[k][c + 1] += weight * v.splat_f32(pool[values + c])
        pool += width
    for k in range(2):
        for c in range(channels + 1):
            v.store_f32(&tile.sums[k][c][lane], sums[k][c])


cdef void add_run(
    const Cuts* cuts, Tile* tile, int channels, const float* pool, const float* stop,
    int64_t width, int64_t values
) noexcept nogil:
    """The usual counts of features and channels get copies whose sums stay in registers."""
    cdef int lane = 0, features = cuts.guide.channels
    while lane < TILE:
        if features == 3 and channels == 3:
            add_pools(cuts, tile, lane, 3, 3, pool, stop, width, values)
        elif features == 3 and channels == 1:
            add_pools(cuts, tile, lane, 3, 1, pool, stop, width, values)
        elif features == 3 and channels == GROUP:
            add_pools(cuts, tile, lane, 3, GROUP, pool, stop, width, values)
        elif features == 1 and channels == 1:
            add_pools(cuts, tile, lane, 1, 1, pool, stop, width, values)
        else:
            add_pools(cuts, tile, lane, features, channels, pool, stop, width, values)
        lane += LANES32


cdef inline (int64_t, int64_t) blocks_near(
    const Cuts* cuts, int axis, int64_t first, int64_t last, double squared
) noexcept nogil:
    """The range of blocks whose centres are within sqrt(squared) sigmas of a range of points."""
    cdef double size = cuts.block[axis], middle = (size - 1) / 2
    cdef double reach = sqrt(squared) / max(cuts.steps[axis], 1e-18)
    return (
        <int64_t>max(ceil((first - reach - middle) / size), 0),
        <int64_t>min(floor((last + reach - middle) / size) + 1, <double>cuts.blocks[axis]),
    )


cdef inline double reach_left(
    const Cuts* cuts, int axis, int64_t first, int64_t last, int64_t block, double squared
) noexcept nogil:
    """What a block's distance along one axis leaves of a squared reach."""
    cdef double centre = (block + 0.5) * cuts.block[axis] - 0.5
    cdef double gap = max(first - centre, centre - last, 0) * cuts.steps[axis]
    return max(squared - gap * gap, 0)


cdef void sum_tile(
    const Cuts* cuts, Tile* tile, int channels, const int64_t* starts, const float* pools,
    int64_t width, int64_t values
) noexcept nogil:
    cdef int64_t layer, line, front, back, top, bottom, left, right
    cdef double whole = cuts.reach * cuts.reach, in_layer, in_line
    cdef const int64_t* row
    memset(tile.sums, 0, sizeof(tile.sums))
    front, back = blocks_near(cuts, 0, tile.z, tile.z, whole)
    for layer in range(front, back):
        in_layer = reach_left(cuts, 0, tile.z, tile.z, layer, whole)
        top, bottom = blocks_near(cuts, 1, tile.y, tile.y + 1, in_layer)
        for line in range(top, bottom):
            in_line = reach_left(cuts, 1, tile.y, tile.y + 1, line, in_layer)
            left, right = blocks_near(cuts, 2, tile.x, tile.x + TILE - 1, in_line)
            row = starts + (layer * cuts.blocks[1] + line) * cuts.blocks[2]
            if left < right:
                add_run(
                    cuts, tile, channels, pools + row[left] * width, pools + row[right] * width,
                    width, values
                )


cdef void filter_tile(
    const Cuts* cuts, Tile* tile, const int64_t* starts, const float* pools, bint normalize,
    const Pixels* out
) noexcept nogil:
    cdef int64_t first = (tile.z * cuts.shape[1] + tile.y) * cuts.shape[2] + tile.x, done = 0
    cdef int64_t values = FEATURES + cuts.guide.channels, k, c, i, channels
    cdef int64_t rows = min(cuts.shape[1] - tile.y, 2)
    cdef int64_t count = min(cuts.shape[2] - tile.x, <int64_t>TILE)
    cdef float* sums
    for k in range(rows):
        for c in range(cuts.guide.channels):
            for i in range(count):
                tile.features[k][c][i] = <float>(
                    feature_at(cuts, first + k * cuts.shape[2] + i, c) * cuts.unit
                )
    while done < out.channels:
        channels = min(out.channels - done, <int64_t>GROUP)
        sum_tile(cuts, tile, channels, starts, pools, values + out.channels, values + done)
        for k in range(rows):
            for c in range(channels):
                sums = tile.sums[k][c + 1]
                for i in range(TILE if normalize else 0):
                    sums[i] /= tile.sums[k][0][i]
                write_channel(out, done + c, first + k * cuts.shape[2], count, sums, 1)
        done += channels


def gather(
    description, starts, pools, int64_t z, int64_t top, int64_t bottom, int64_t left,
    int64_t right, bint normalize, out
):
    """Filters a box of one layer, whose corner is that of a tile."""
    cdef Cuts cuts = cuts_of(description)
    cdef const int64_t* start = i64_data(starts)
    cdef const float* rows = f32_data(pools)
    cdef Pixels target = pixels_of(out)
    cdef Tile tile
    memset(&tile, 0, sizeof(tile))
    tile.z, tile.y = z, top
    with nogil:
        while tile.y < bottom:
            tile.x = left
            while tile.x < right:
                filter_tile(&cuts, &tile, start, rows, normalize, &target)
                tile.x += TILE
            tile.y += 2
