"""Least-squares maps, and the sampling that finds their inliers."""

from nearkin import simd

__getattr__ = simd.dispatch(__name__)
