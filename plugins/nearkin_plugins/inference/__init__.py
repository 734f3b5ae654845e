"""MRFs in pipelines and on the command line."""

import nearkin as nk


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer ``infer``, and the ways to make a model."""
    models = [
        ("mrf", "nearkin:MRF", "Make an MRF on any graph."),
        ("grid_mrf", "nearkin:MRF.grid", "Make an MRF on a grid."),
        ("read_mrf", "nearkin:MRF.read", "Read an MRF from a UAI file."),
        ("truncated", "nearkin:Truncated", "Make a truncated distance, as a pairwise cost."),
    ]
    return [
        nk.Step("infer", "nearkin:infer", summary="Label an MRF or a dense CRF."),
        *(nk.Step(name, run, summary=summary, cacheable=False) for name, run, summary in models),
    ]


@nk.hookimpl
def nearkin_commands() -> list[nk.Command]:
    """Offer ``nearkin infer``."""
    summary = "Find the most probable labels of a model in a UAI file."
    return [nk.Command("infer", f"{__name__}.command:infer", summary=summary)]
