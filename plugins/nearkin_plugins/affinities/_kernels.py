"""The loops of the factored and edge-pair products."""

from nearkin import simd

__getattr__ = simd.dispatch(__name__)
