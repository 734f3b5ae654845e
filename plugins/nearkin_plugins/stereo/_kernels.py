"""Matching costs and the clean-up of disparities, at the best SIMD level."""

from nearkin import simd

__getattr__ = simd.dispatch(__name__)
