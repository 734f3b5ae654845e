# One warp of the variational refinement, over a tile and a margin around it.
#
# The tile is planes of floats with one row length, so most passes are flat loops, and what they
# write near the ends of rows falls in the margin. Spare rows above and below take their reads.

from libc.stdint cimport int32_t, int64_t
from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport f32_data
from nearkin.simd.maths cimport exp_f32
from nearkin.simd.vector cimport LANES32, f32x4, vf32, vi32
from nearkin_plugins.kernels.channels cimport Pixels, pixels_of, read_channel, write_channel


cdef enum:
    SPARE_ROWS = 2


cdef enum:  # the planes
    U, V  # the flow
    FIRST_U, FIRST_V  # the flow that the second frame was warped by
    VISIBLE  # 1 where that stays within the frame, else 0
    RIGHT_EDGE, DOWN_EDGE  # how strongly the first frame ties a pixel to its neighbours
    XX, XY, YY, XT, YT, TT  # the data term, as a quadratic in the change of flow
    WORK  # The two stages share the rest.
    MEAN = WORK
    CHANGE, MEAN_X, MEAN_Y, WARPED  # and two more channels
    RIGHT = WORK
    DOWN, INVERSE_U, INVERSE_V, COUPLING, FORCE_U, FORCE_V
    PLANE_COUNT

PLANES = PLANE_COUNT
SPARE = SPARE_ROWS


cdef struct Tile:
    float* planes
    int64_t plane  # floats from one plane to the next
    int64_t stride  # and from one row to the next
    int64_t size  # rows times stride
    int64_t top, left  # of the margin, in the frame
    int64_t height, width  # of the frame


cdef inline float* at(const Tile* tile, int plane) noexcept nogil:
    return tile.planes + plane * tile.plane


cdef void stage(const Tile* tile, const Pixels* pixels, int channel, int plane) noexcept nogil:
    """Copies one channel, repeating the frame's edges."""
    cdef int64_t left = max(-tile.left, 0), right = min(tile.width - tile.left, tile.stride), x, y
    cdef int64_t line
    cdef float* row
    for y in range(tile.size // tile.stride):
        row = at(tile, plane) + y * tile.stride
        line = min(max(tile.top + y, 0), tile.height - 1)
        read_channel(
            pixels, channel, line * tile.width + tile.left + left, right - left, 1, row + left, 1
        )
        for x in range(left):
            row[x] = row[left]
        for x in range(right, tile.stride):
            row[x] = row[right - 1]


include "_data_term.pxi"
include "_relaxation.pxi"


def refine(source, padded_target, flow, corner, box, weights, int rounds, int sweeps, planes, out):
    """Writes the box (top, left, height, width) of `out`; the planes begin at `corner`.

    The frames are float32 with up to 3 channels, and the target has 2 more pixels on every side.
    `planes` is zeroed, and has SPARE rows at each end.
    """
    cdef Pixels frame = pixels_of(source), given = pixels_of(flow), refined = pixels_of(out)
    cdef const float* target = f32_data(padded_target)
    cdef int64_t top = box[0], left = box[1], height = box[2], width = box[3], y, first
    cdef float smoothness = weights.smoothness, sharpness = weights.sharpness
    cdef float floor = weights.floor, brightness = weights.brightness
    cdef int c, _round, _sweep
    cdef Tile tile
    tile.stride = planes.shape[2]
    tile.plane = planes.shape[1] * tile.stride
    tile.size = tile.plane - 2 * SPARE_ROWS * tile.stride
    tile.planes = f32_data(planes) + SPARE_ROWS * tile.stride
    tile.top, tile.left = corner
    tile.height, tile.width = source.shape[:2]
    with nogil:
        for c in range(2):
            stage(&tile, &given, c, U + c)
            stage(&tile, &given, c, FIRST_U + c)
        warp(&tile, target, frame.channels)
        for c in range(frame.channels):
            stage(&tile, &frame, c, MEAN)
            add_steps(&tile)
            add_constraints(&tile, WARPED + c, floor, brightness)
        tie_neighbours(&tile, smoothness, sharpness / frame.channels)
        for _round in range(rounds):
            linearise(&tile)
            for _sweep in range(sweeps):
                relax(&tile, 0)
                relax(&tile, 1)
        for c in range(2):
            medians(&tile, U + c, 1, WORK)
            medians(&tile, WORK, tile.stride, U + c)
            for y in range(top, top + height):
                first = (y - tile.top) * tile.stride + left - tile.left
                write_channel(
                    &refined, c, y * tile.width + left, width, at(&tile, U + c) + first, 1
                )
