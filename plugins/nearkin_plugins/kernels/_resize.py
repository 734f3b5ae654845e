"""The loops of :mod:`nearkin_plugins.kernels.pyramid`."""

from nearkin import simd

__getattr__ = simd.dispatch(__name__)
