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


def densities(figure: Figure, example: SimpleNamespace) -> None:
    ax, logarithms = figure.subplots(), example.log_density.reshape(example.longitudes.shape)
    levels = np.linspace(logarithms.max() - 5, logarithms.max(), 11)
    filled = ax.contourf(example.longitudes, example.latitudes, logarithms, levels, cmap="YlOrRd")
    ax.scatter(example.airports.longitude, example.airports.latitude, s=0.6, color="0.2", linewidths=0)
    ax.set(xlim=(-128, -64), ylim=(23, 51), aspect=1.25)
    ax.axis("off")
    figure.colorbar(filled, label="log density", shrink=0.8, format="%.1f")


def interpolation(figure: Figure, example: SimpleNamespace) -> None:
    (left, right), shape = figure.subplots(1, 2), example.terrain.shape
    colors = {"cmap": "terrain", "vmin": example.terrain.min(), "vmax": example.terrain.max()}
    left.scatter(*example.sites.T[::-1], c=example.heights, s=1.5, linewidths=0, **colors)
    image = right.imshow(example.estimate.reshape(shape), **colors)
    left.set(xlim=(0, example.cells[-1, 1]), ylim=(example.cells[-1, 0], 0), aspect=1, title="15,000 measurements")
    right.set_title("The thin-plate spline through them")
    for ax in (left, right):
        ax.axis("off")
    figure.colorbar(image, label="height in metres", shrink=0.8)


if __name__ == "__main__":
    widths = {neighbors: 6, tables: 5, own_kernel: 8.5, pytorch: 5.5, densities: 7.5, interpolation: 8.5}
    for draw, width in widths.items():
        guide = draw.__name__.replace("_", "-")
        figure = Figure(figsize=(width, 3.6), dpi=80, layout="constrained")
        draw(figure, first_example(guide))
        figure.savefig(DOCS / "images" / f"{guide}.png")
