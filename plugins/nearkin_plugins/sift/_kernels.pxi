# The entry points. scale_space.py describes the arrays, and gives their rows room to overrun.

from libc.math cimport M_PI, cosf, exp2f, expf, fabsf, sinf
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport any_data, f32_data, i16_data, u8_data
from nearkin.simd.vector cimport LANES16, LANES32, vf32, vi8, vi16, vi32


# One float32 row of a keypoint array. Lengths are in pixels of the tile's planes.
cdef struct Keypoint:
    float x
    float y
    float sigma
    float angle
    float score
    float plane


cdef inline int pop_lowest(uint64_t* bits) noexcept nogil:
    cdef int lowest = v.lowest_bit(bits[0])
    bits[0] &= bits[0] - 1
    return lowest


include "blur.pxi"
include "extrema.pxi"
include "sampling.pxi"
include "orientation.pxi"
include "descriptor.pxi"


def load_window(source, int64_t left, int64_t top, int64_t count, window):
    """Fill `count` columns from (left, top) of a uint8 or int16 image, mirrored at its edges."""
    cdef const uint8_t* pixels = <uint8_t*>any_data(source)
    cdef int16_t* out = i16_data(window)
    cdef int64_t height = source.shape[0], width = source.shape[1], size = source.itemsize
    cdef int64_t rows = window.shape[0], stride = window.shape[1], y
    with nogil:
        for y in range(rows):
            load_row(
                pixels + mirrored(top + y, height) * width * size, size == 1, width, left,
                out + y * stride, count,
            )


def smooth(recipe, rows, plane):
    """Blur into one plane."""
    cdef Blur blur = blur_of(recipe)
    cdef int16_t* scratch = i16_data(rows)
    cdef int16_t* out = i16_data(plane)
    cdef int64_t height = plane.shape[1], stride = plane.shape[2], y
    with nogil:
        for y in range(0, height, 2):
            blur_two_rows(&blur, y, scratch, out + y * stride, stride)


def halve(recipe, rows, half, box):
    """Blur a box that starts at even coordinates, into its place in an image of half the size."""
    cdef Blur blur = blur_of(recipe)
    cdef int16_t* scratch = i16_data(rows)
    cdef int64_t stride = half.shape[1], left = box.left, top = box.top, height = box.height, y
    cdef int16_t* out = i16_data(half) + top // 2 * stride + left // 2
    with nogil:
        for y in range(0, height, 2):
            halve_row(&blur, y, scratch, out + y // 2 * stride)


def detect(recipes, rows, planes, int width, core, float contrast, float edge_ratio, keypoints):
    """Blur levels 1 to 3 into `planes`, and return how many keypoints lie in `core`."""
    cdef Blur blurs[LEVELS]
    for level in range(LEVELS):
        blurs[level] = blur_of(recipes[level])
    cdef Planes kept = planes_of(planes, width, planes.shape[1])
    cdef int16_t* scratch = i16_data(rows)
    cdef int64_t scratch_stride = rows.shape[1]
    cdef Search search
    search.left, search.top, search.right, search.bottom = core
    search.contrast, search.edge_ratio = contrast, edge_ratio
    search.found, search.count, search.capacity = <Keypoint*>f32_data(keypoints), 0, len(keypoints)
    with nogil:
        search_tile(&search, blurs, &kept, scratch, scratch_stride)
    return search.count


def orient(planes, int width, int height, keypoints, oriented):
    """Copy each keypoint into `oriented` once for each of its angles, and return the count."""
    cdef Planes levels = planes_of(planes, width, height)
    cdef const Keypoint* given = <Keypoint*>f32_data(keypoints)
    cdef Keypoint* out = <Keypoint*>f32_data(oriented)
    cdef int64_t count = len(keypoints), start = 0, written = 0
    with nogil:
        while start < count:
            written += orient_batch(
                &levels, given + start, min(count - start, <int64_t>LANES32), out + written
            )
            start += LANES32
    return written


def describe(planes, int width, int height, keypoints, bint root, descriptors):
    """Write the 128 bytes of each keypoint."""
    cdef Planes levels = planes_of(planes, width, height)
    cdef const Keypoint* given = <Keypoint*>f32_data(keypoints)
    cdef uint8_t* out = u8_data(descriptors)
    cdef int64_t count = len(keypoints), start = 0
    with nogil:
        while start < count:
            describe_batch(
                &levels, given + start, min(count - start, <int64_t>LANES32), root,
                out + start * DIMENSION,
            )
            start += LANES32
