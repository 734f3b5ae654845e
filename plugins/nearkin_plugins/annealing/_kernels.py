"""The local search: its gains, and its moves."""

from nearkin import simd

__getattr__ = simd.dispatch(__name__)
