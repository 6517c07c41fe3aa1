"""Draw the pictures of docs/kernels.md. Run: python docs/scripts/gallery.py"""

from collections.abc import Callable
from copy import copy
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import kcore as kc

IMAGES = Path(__file__).parents[1] / "images"
POINT = np.array([0.4, 0.3])
SIGNED, POSITIVE = (-0.95, 0.95), (0.01, 0.95)


class Panel(NamedTuple):
    """A kernel, and other values of the parameter that most changes its shape."""

    kernel: kc.Kernel
    parameter: str = ""
    others: tuple[float, ...] = ()
    extent: tuple[float, float] = SIGNED


PANELS = [
    Panel(kc.RBF(3), "beta", (1,)),
    Panel(kc.PoweredExponential(3), "beta", (0.5, 2)),
    Panel(kc.Matern(length_scale=0.4), "nu", (0.5, 10)),
    Panel(kc.RationalQuadratic(a=0.1), "alpha", (0.3, 3)),
    Panel(kc.Power(), "beta", (0.5, 2)),
    Panel(kc.Log(5), "beta", (0.5, 2)),
    Panel(kc.Periodic(1.2), "length_scale", (0.4,)),
    Panel(kc.Wavelet(0.3), "scale", (0.15,)),
    Panel(kc.ANOVA(15), "degree", (2,)),
    Panel(kc.Canberra(), "gamma", (0.5,)),
    Panel(kc.Wendland(0.8), "order", (0, 3)),
    Panel(kc.Askey(0.8, nu=1.5), "nu", (4,)),
    Panel(kc.Triangular(0.5), "radius", (1,)),
    Panel(kc.TruncatedProduct(0.5), "radius", (1,)),
    Panel(kc.Truncated(0.5), "radius", (1,)),
    Panel(kc.Linear()),
    Panel(kc.Polynomial(gamma=2), "degree", (1, 2)),
    Panel(kc.Tanh(5), "coef0", (1,)),
    Panel(kc.AllSubsets(4), "weights", (1,)),
    Panel(kc.Chebyshev(), "degree", (8,)),
    Panel(kc.GeneralizedChebyshev(), "degree", (8,)),
    Panel(kc.Chi2(5), "gamma", (1, 25), POSITIVE),
    Panel(kc.AdditiveChi2(), extent=POSITIVE),
    Panel(kc.JensenShannon(20), "gamma", (5, 100), POSITIVE),
    Panel(kc.ProbabilityProduct(), "rho", (1,), POSITIVE),
]


def draw_plane(ax: Axes, panel: Panel) -> None:
    ticks = np.linspace(*panel.extent, 200)
    grid = np.stack(np.meshgrid(ticks, ticks), axis=-1)
    values = panel.kernel(grid.reshape(-1, 2), [POINT]).reshape(grid.shape[:2])
    # Exact zeros stay white, so that a support shows.
    ax.contourf(ticks, ticks, np.ma.masked_equal(values, 0), levels=12, cmap="viridis")
    ax.plot(*POINT, "r+")
    ax.set(xticks=panel.extent, yticks=panel.extent, aspect=1)
    ax.set_title(repr(panel.kernel), fontsize=8.5)


def draw_section(ax: Axes, panel: Panel) -> None:
    ticks = np.linspace(*panel.extent, 401)
    line = np.column_stack([ticks, np.full_like(ticks, POINT[1])])
    if not panel.parameter:
        ax.plot(ticks, panel.kernel(line, [POINT]))
    else:
        for value in sorted([panel.kernel.get_params()[panel.parameter], *panel.others]):
            varied = copy(panel.kernel).set_params(**{panel.parameter: value})
            ax.plot(ticks, varied(line, [POINT]), label=f"{value:g}")
        ax.legend(title=panel.parameter, fontsize=7, title_fontsize=7, handlelength=1, labelspacing=0.1)
    ax.axvline(POINT[0], color="0.8", linewidth=0.8, zorder=0)
    ax.set_title(type(panel.kernel).__name__, fontsize=9)


def save(name: str, draw: Callable[[Axes, Panel], None], height: float) -> None:
    figure = Figure(figsize=(10, height), dpi=90, layout="constrained")
    for ax, panel in zip(figure.subplots(5, 5).flat, PANELS, strict=True):
        draw(ax, panel)
        ax.tick_params(labelsize=7, length=2)
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    # A palette makes the file much smaller.
    picture = Image.frombytes("RGBA", size, pixels).convert("RGB").quantize(96, Image.Quantize.FASTOCTREE)
    picture.save(IMAGES / name, optimize=True)


if __name__ == "__main__":
    save("kernel-planes.png", draw_plane, height=9.5)
    save("kernel-sections.png", draw_section, height=8)
