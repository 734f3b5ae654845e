"""The loops of the kd-tree, at the best SIMD level."""

from nearkin import simd

__getattr__ = simd.dispatch(__name__)
