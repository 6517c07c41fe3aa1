"""Draw each guide's picture from what its first example computes. Run: python docs/scripts/guide_pictures.py"""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from kcore import plot

DOCS = Path(__file__).parents[1]


def first_example(guide: str) -> SimpleNamespace:
    """The variables that the guide's first code block leaves."""
    variables: dict = {}
    exec(re.findall(r"```python\n(.*?)```", (DOCS / f"{guide}.md").read_text(encoding="utf-8"), re.S)[0], variables)
    return SimpleNamespace(**variables)


def neighbors(figure: Figure, example: SimpleNamespace) -> None:
    ax = figure.subplots()
    ax.add_collection(LineCollection(example.X[np.transpose(example.graph.nonzero())], color="0.75", linewidth=0.4))
    ax.scatter(*example.X.T, c=example.clusters, cmap="coolwarm", s=10, zorder=2)
    ax.set_aspect(1)
    ax.axis("off")


def tables(figure: Figure, example: SimpleNamespace) -> None:
    plot.gram(example.K, labels=example.species, ax=figure.subplots())


def own_kernel(figure: Figure, example: SimpleNamespace) -> None:
    kernels = {"With the starting widths": example.k, "With the learned widths": example.tuned}
    for ax, (title, kernel) in zip(figure.subplots(1, 2), kernels.items(), strict=True):
        plot.gram(kernel(example.X), labels=example.labels, ax=ax).set_title(title)


def pytorch(figure: Figure, example: SimpleNamespace) -> None:
    ax = figure.subplots()
    ax.scatter(*example.data.T, color="0.75", s=4, label="data")
    ax.scatter(*example.start.T, marker="x", s=16, label="points at the start")
    ax.scatter(*example.points.detach().T, s=24, label="points at the end")
    ax.set_aspect(1)
    ax.axis("off")
    figure.legend(loc="outside right center", frameon=False)


if __name__ == "__main__":
    guides = {"neighbors": neighbors, "tables": tables, "own-kernel": own_kernel, "pytorch": pytorch}
    for (guide, draw), width in zip(guides.items(), [6, 5, 8.5, 5.5], strict=True):
        figure = Figure(figsize=(width, 3.6), dpi=80, layout="constrained")
        draw(figure, first_example(guide))
        figure.savefig(DOCS / "images" / f"{guide}.png")
