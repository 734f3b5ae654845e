"""The Gaussian kd-tree's sampling, at the best SIMD level."""

from nearkin import simd

__getattr__ = simd.dispatch(__name__)
