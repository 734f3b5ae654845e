"""Pooling, and sums over pools, at the best SIMD level."""

from nearkin import simd

__getattr__ = simd.dispatch(__name__)
