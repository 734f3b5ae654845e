"""The scan of a photo with turned templates, at the best SIMD level."""

from nearkin import simd

__getattr__ = simd.dispatch(__name__)
