"""The README's chart: each library's fit time and test loss at its defaults, over the suite."""

from pathlib import Path

import at_defaults
import matplotlib.pyplot as plt
import numpy as np
import tasks

CHART = Path(__file__).parents[1] / "docs" / "images" / "defaults.png"
BOOSTCORE_MODELS = {"boostcore": "boostcore", "boostcore-lgbm": "boostcore's\nLGBM classes"}
REFERENCES = {
    "catboost": "CatBoost",
    "chimeraboost": "ChimeraBoost",
    "hessboost": "hessboost",
    "lightgbm": "LightGBM",
    "xgboost": "XGBoost",
}
BELOW = {"xytext": (0, -7), "ha": "center", "va": "top"}
LABEL_OVERRIDES = {
    "hessboost": {"xytext": (0, 7), "ha": "center", "va": "bottom"},
    "xgboost": {"xytext": (8, 0), "ha": "left", "va": "center"},
}


def compute_geometric_means(name: str) -> np.ndarray:
    """Return the geometric means of the fit time in seconds and of the loss."""
    results = [
        at_defaults.measure(name, tasks.load(task))
        if name in BOOSTCORE_MODELS
        else at_defaults.get_reference_result(name, task)
        for task in tasks.SUITE
    ]
    return np.exp(np.log([(each.fit_seconds, each.loss) for each in results]).mean(axis=0))


def main() -> None:
    points = {name: compute_geometric_means(name) for name in BOOSTCORE_MODELS | REFERENCES}
    figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
    for name, label in (BOOSTCORE_MODELS | REFERENCES).items():
        seconds, loss = points[name] / (1, points["catboost"][1])
        print(f"{name}: {seconds:.3f} s, loss {loss:.3f}")
        colour, weight = ("tab:blue", "bold") if name in BOOSTCORE_MODELS else ("dimgrey", "normal")
        axes.plot(seconds, loss, "o", color=colour, markersize=8)
        label_options = {"textcoords": "offset points", **LABEL_OVERRIDES.get(name, BELOW)}
        axes.annotate(label, (seconds, loss), color=colour, weight=weight, **label_options)
    axes.set(
        title=f"Defaults on {len(tasks.SUITE)} real tables: lower and further left is better",
        xlabel="seconds to fit on one thread (geometric mean)",
        ylabel="test loss, over CatBoost's",
        xscale="log",
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.16, y=0.14)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(CHART, dpi=110)


if __name__ == "__main__":
    main()
