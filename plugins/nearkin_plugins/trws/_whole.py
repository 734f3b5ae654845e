"""Sweeps over a grid in 16-bit fixed point, at the best SIMD level."""

from nearkin import simd

__getattr__ = simd.dispatch(__name__)
