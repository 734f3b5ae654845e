"""Asks the processor and the system which level they run."""

cdef extern from *:
    """
    #define NK_WANT_CPU_LEVEL
    #include "nearkin/simd/vector.h"
    """
    int nk_cpu_level()


def highest_level():
    return nk_cpu_level()
