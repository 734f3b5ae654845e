"""``nearkin infer``."""

from pathlib import Path

import nearkin as nk
from nearkin.io import uai
from nearkin.io.files import refuse_overwriting
from nearkin.kinds.mrf import SolverChoice


def infer(
    model: Path,
    /,
    *,
    evidence: Path | None = None,
    marginals: bool = False,
    iterations: int | None = None,
    time_limit: float | None = None,
    out: Path | None = None,
    method: SolverChoice = "auto",
    context: nk.Context,
) -> dict[str, object]:
    """Find the most probable labels of a model in a UAI file.

    Parameters
    ----------
    model
        A MARKOV or BAYES model.
    evidence
        A UAI file of the labels that are known.
    marginals
        Also give each site's probabilities.
    iterations
        The most rounds of an iterative solver.
    time_limit
        Seconds after which an iterative solver returns its best.
    out
        A UAI result file to write: MPE, or MAR with --marginals.
    method
        The solver.
    """
    refuse_overwriting(filter(None, [out]), filter(None, [model, evidence]))
    mrf = nk.MRF.read(model, evidence)
    result = nk.infer(
        mrf,
        marginals=marginals,
        iterations=iterations,
        time_limit=time_limit,
        method=method,
        context=context,
    )
    report: dict[str, object] = {
        "energy": result.energy,
        "bound": result.bound,
        "feasible": result.feasible,
        "optimal": result.feasible and result.bound == result.energy,
        "converged": result.converged,
        "method": result.method,
        "labels": result.labels,
    }
    if result.marginals is not None:
        rows = [row[:count].tolist() for row, count in zip(result.marginals, mrf.label_counts)]
        report["marginals"] = rows
        if out is not None:
            uai.write_marginals(out, rows)
    elif out is not None:
        result.save(out)
    return report
