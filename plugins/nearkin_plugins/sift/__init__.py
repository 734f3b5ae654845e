"""SIFT (Lowe, IJCV 2004), at detected keypoints or on a grid.

Each octave is cut into tiles, which threads take in any order. Within a tile:

- ``blur`` makes six 16-bit levels, two rows at a time. They are filtered straight from an image of
  half their resolution, so no enlarged image is ever made and the filters are half as long.
- ``extrema`` scans the differences of those rows while they are in the cache.
- ``orientation`` and ``descriptor`` resample a small grid about each keypoint, one keypoint to a
  vector lane. On that grid, the weights of the descriptor's cells are constants.
"""

import attrs
from attrs.validators import ge, gt, le, optional

import nearkin as nk


@attrs.frozen
class Sift:
    """Options of ``sift``.

    Parameters
    ----------
    max_features
        Keep only this many keypoints, those of the highest contrast.
    contrast_threshold
        The least contrast of a keypoint, as a share of white. Lower finds more, down to 0.002,
        below which rounding would make keypoints.
    edge_threshold
        The highest ratio of a keypoint's two curvatures. Higher keeps more points on edges.
    upsample
        Start at twice the image's resolution. This finds most of the keypoints.
    upright
        Take every angle as 0, for photos that are not rotated against each other.
    root
        Give RootSIFT. If False, give Lowe's descriptor.
    """

    max_features: int | None = attrs.field(default=None, validator=optional(ge(1)))
    contrast_threshold: float = attrs.field(default=0.04, validator=[ge(0.002), le(1)])
    edge_threshold: float = attrs.field(default=10.0, validator=[gt(1), le(1e6)])
    upsample: bool = True
    upright: bool = False
    root: bool = True


@attrs.frozen
class DenseSift:
    """Options of ``dense_sift``.

    Parameters
    ----------
    step
        Pixels from one grid point to the next.
    patch_size
        The side in pixels of the square that a descriptor's 4 x 4 cells cover.
    root
        Give RootSIFT. If False, give Lowe's descriptor.
    """

    step: int = attrs.field(default=8, validator=[ge(1), le(1 << 20)])
    patch_size: int = attrs.field(default=16, validator=[ge(4), le(256)])
    root: bool = True


@nk.hookimpl
def nearkin_extractors() -> list[nk.Method]:
    """Offer SIFT, which is the default extractor, and dense SIFT."""
    return [
        nk.Method(
            "sift",
            "nearkin_plugins.sift.sparse:extract",
            Sift,
            suits=1.0,
            summary="Scale- and rotation-invariant keypoints, with 128-byte descriptors.",
        ),
        nk.Method(
            "dense_sift",
            "nearkin_plugins.sift.dense:extract",
            DenseSift,
            summary="Upright SIFT descriptors on a regular grid.",
        ),
    ]
