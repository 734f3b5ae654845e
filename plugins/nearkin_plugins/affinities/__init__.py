"""Products with a graph matching problem's affinity matrix, most without building it."""

from typing import Any

import attrs

import nearkin as nk

_CODE = "nearkin_plugins.affinities"


@attrs.frozen
class Factored:
    """Options of ``factored``.

    Parameters
    ----------
    spacing
        The gap between the splines' knots, in scales. The default keeps each entry within 0.001;
        half of it gives 16 times less error.
    """

    spacing: float = attrs.field(
        default=0.35, validator=[attrs.validators.ge(0.05), attrs.validators.le(0.5)]
    )


def _method(name: str, summary: str, **fields: Any) -> nk.Method:
    code = f"{_CODE}.{name}"
    return nk.Method(
        name,
        f"{code}:build",
        summary=summary,
        accepts=f"{code}:accepts",
        suits=f"{code}:suits",
        **fields,
    )


@nk.hookimpl
def nearkin_affinities() -> list[nk.Method]:
    """Offer the products."""
    return [
        _method("explicit", "The matrix as given, or its entries listed for candidate lists."),
        _method("factored", "Splines of edge length: n^3 work for n^4 entries.", options=Factored),
        _method("edge_pairs", "Compares each edge with each edge, and stores nothing."),
        _method("kronecker", "Two matrix products, for quadratic assignment."),
    ]
