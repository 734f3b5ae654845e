"""The loops that make and score signatures, at the best SIMD level."""

from nearkin import simd

__getattr__ = simd.dispatch(__name__)
