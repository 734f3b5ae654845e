"""The loops of :mod:`nearkin_plugins.kernels.patch_features`."""

from nearkin import simd

__getattr__ = simd.dispatch(__name__)
