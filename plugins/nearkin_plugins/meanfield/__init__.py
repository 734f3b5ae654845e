"""Mean-field inference in a dense CRF, by Gaussian filtering (Krähenbühl and Koltun 2011)."""

from typing import Annotated

import attrs

import nearkin as nk


@attrs.frozen
class MeanField:
    """Options of mean-field inference, which runs 5 rounds unless ``iterations`` is given.

    Parameters
    ----------
    filter
        The Gaussian filter that passes the messages.
    tolerance
        Stop once no probability changes by more than this.
    """

    filter: Annotated[nk.Choice, nk.Role("filters")] = "auto"
    tolerance: float = attrs.field(default=1e-3, validator=attrs.validators.ge(0))


@nk.hookimpl
def nearkin_mrf_solvers() -> list[nk.Method]:
    """Offer the solver."""
    return [
        nk.Method(
            "meanfield",
            f"{__name__}.solver:solve",
            MeanField,
            accepts=lambda problem: isinstance(problem.model, nk.DenseCRF) or "it takes a DenseCRF",
            suits=1.0,
            summary="Mean-field inference in a dense CRF.",
        )
    ]


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer the model to pipelines."""
    summary = "Make a dense CRF from a photo and its scores or rough labels."
    return [nk.Step("dense_crf", "nearkin:DenseCRF.from_image", summary=summary)]


@nk.hookimpl
def nearkin_commands() -> list[nk.Command]:
    """Offer ``nearkin crf``."""
    summary = "Snap rough labels or a network's scores to a photo's edges."
    return [nk.Command("crf", f"{__name__}.command:crf", summary=summary)]
