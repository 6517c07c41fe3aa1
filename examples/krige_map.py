"""From a table to a validated map, with simulations: the land and sea floor around Vancouver Island.

The heights come with matplotlib. Run: python examples/krige_map.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib import cbook, colors

import kcore as kc
from kcore import plot
from kcore.sklearn import GaussianProcessRegressor


def load() -> tuple[pd.DataFrame, pd.Series, tuple[int, int]]:
    """A table of places, their heights in metres, and the shape of their grid."""
    grid = cbook.get_sample_data("topobathy.npz")
    longitude, latitude = np.meshgrid(grid["longitude"] - 360, grid["latitude"])
    heights = pd.Series(grid["topo"].ravel())
    surface = np.where(heights > 0, "land", "sea")  # the coastline is known everywhere
    return (
        pd.DataFrame({"lat": latitude.ravel(), "lon": longitude.ravel(), "surface": surface}),
        heights,
        latitude.shape,
    )


def main(picture: str) -> None:
    places, heights, shape = load()
    # The survey misses half of the places at random, and all of those in three patches.
    patches = kc.Wendland(25).on_sphere()(places[["lat", "lon"]], [[48.5, -125.2], [49.3, -124.4], [49.5, -122.6]])
    is_surveyed = ~patches.any(axis=1) & (np.random.default_rng(0).random(len(places)) < 0.5)
    survey, measured = places[is_surveyed], heights[is_surveyed]

    hills, ranges = 1 * kc.Matern(nu=0.5, length_scale=5), 1 * kc.Matern(length_scale=50)
    kernel = (hills + ranges).on_sphere().on(["lat", "lon"]) + kc.White()
    model = GaussianProcessRegressor(kernel, trend=["surface"]).fit(survey, measured)
    print(f"{len(survey):,} places, by the {model.method_} route: {model.kernel_}")

    expected, spread = model.leave_one_out()
    print(f"Left out in turn, their RMSE is {np.sqrt(np.mean((expected - measured) ** 2)):.0f} m,")
    print(f"and {np.mean(np.abs(expected - measured) < 1.96 * spread):.0%} lie within their 95% intervals.")

    # The errors at nearby places go together, so an interval for the whole map needs simulations.
    mean, std = model.predict(places, return_std=True, include_noise=False)
    draws = model.sample_y(places, 200, include_noise=False)
    low, high = np.quantile(np.mean(draws > 1500, axis=0), [0.025, 0.975])
    print(f"Above 1,500 m lie {low:.1%} to {high:.1%} of the places. The true share is {np.mean(heights > 1500):.1%}.")

    figure, panels = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
    residuals = measured - model.trend_coef_[0] - model.trend_coef_[1] * (survey["surface"] == "sea")
    plot.variogram(survey, residuals, model.kernel_, max_distance=60, ax=panels[0, 0])
    panels[0, 0].set(title="Variogram", xlabel="kilometres")
    longitude, latitude = (places[name].to_numpy().reshape(shape) for name in ("lon", "lat"))
    relief = {"cmap": "BrBG_r", "norm": colors.CenteredNorm()}
    maps = ("Standard deviation", std, {"cmap": "magma"}), ("Mean", mean, relief), ("A simulation", draws[:, 0], relief)
    for axes, (title, values, style) in zip(panels.flat[1:], maps, strict=True):
        figure.colorbar(axes.pcolormesh(longitude, latitude, values.reshape(shape), **style), label="metres")
        axes.set(title=title, xlabel="longitude", ylabel="latitude", aspect=1.5)
    figure.savefig(picture, dpi=80)
    print(f"wrote {picture}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "kriging.png")
