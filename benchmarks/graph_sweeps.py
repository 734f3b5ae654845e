"""Plots the three synthetic sweeps of Cho, Lee and Lee: ``python -m benchmarks.graph_sweeps``."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import nearkin as nk
from benchmarks.graph_problems import accuracy, random_graphs

TRIALS = 20
METHODS = ("anneal", "rrwm", "ipfp", "spectral")
SWEEPS = (
    ("outliers", range(0, 21, 4), {"noise": 0, "density": 1}),
    ("noise", np.linspace(0, 0.4, 6), {"outliers": 0, "density": 1}),
    ("density", (0.1, 0.25, 0.4, 0.6, 0.8, 1), {"outliers": 10, "noise": 0.1}),
)


def accuracies(**settings):
    rng = np.random.default_rng(0)
    cases = [random_graphs(**settings, rng=rng) for _ in range(TRIALS)]
    return [
        np.mean([accuracy(nk.match_graphs(p, method=m).targets, truth) for p, truth in cases])
        for m in METHODS
    ]


def main():
    figure = Figure((10, 3.2), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for panel, (name, values, fixed) in zip(panels, SWEEPS):
        curves = [accuracies(**fixed, **{name: value}) for value in values]
        panel.plot(values, curves, marker="o", label=METHODS)
        panel.set(xlabel=name, title=", ".join(f"{key} {value}" for key, value in fixed.items()))
    panels[0].set_ylabel("share of inliers matched rightly")
    panels[0].legend()
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "graph_sweeps.png", dpi=90)


if __name__ == "__main__":
    main()
