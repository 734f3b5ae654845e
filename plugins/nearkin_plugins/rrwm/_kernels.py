"""The loops of :mod:`nearkin_plugins.rrwm.sinkhorn`."""

from nearkin import simd

__getattr__ = simd.dispatch(__name__)
