"""Kriging a map, with its uncertainty: the land and sea floor around Vancouver Island, from a survey with gaps.

The heights come with matplotlib. Run: python examples/krige_map.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import cbook, colors

import kcore as kc
from kcore.sklearn import GaussianProcessRegressor


def main(picture: str) -> None:
    grid = cbook.get_sample_data("topobathy.npz")
    longitude, latitude = np.meshgrid(grid["longitude"] - 360, grid["latitude"])
    places, heights = np.column_stack([latitude.ravel(), longitude.ravel()]), grid["topo"].ravel()

    # The survey misses half of the places at random, and all of those in three patches.
    patches = kc.Wendland(25).on_sphere()(places, [[48.5, -125.2], [49.3, -124.4], [49.5, -122.6]])
    is_surveyed = ~patches.any(axis=1) & (np.random.default_rng(0).random(len(places)) < 0.5)

    kernel = 1 * kc.Matern(nu=0.5, length_scale=50).on_sphere() + kc.White(0.1)
    model = GaussianProcessRegressor(kernel, trend="constant", normalize_y=True)
    mean, std = model.fit(places[is_surveyed], heights[is_surveyed]).predict(places, return_std=True)

    errors = np.abs(mean - heights)[~is_surveyed]
    print(f"{is_surveyed.sum():,} places, by the {model.method_} route: {model.kernel_}")
    print(f"{np.mean(errors < 1.96 * std[~is_surveyed]):.0%} of the other places lie within their 95% intervals")

    figure, panels = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
    maps = ("Mean", mean, "BrBG_r", colors.CenteredNorm()), ("Standard deviation", std, "magma", None)
    for axes, (title, values, colormap, norm) in zip(panels, maps, strict=True):
        image = axes.pcolormesh(longitude, latitude, values.reshape(latitude.shape), cmap=colormap, norm=norm)
        axes.set(title=title, xlabel="longitude", aspect=1.5)
        figure.colorbar(image, label="metres")
    panels[0].set_ylabel("latitude")
    figure.savefig(picture, dpi=80)
    print(f"wrote {picture}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "kriging.png")
