"""The loops of windowed non-local means, at the best SIMD level."""

from nearkin import simd

__getattr__ = simd.dispatch(__name__)
