"""The plugin's compiled loops."""

from nearkin import simd

__getattr__ = simd.dispatch(__name__)
