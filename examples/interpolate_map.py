"""Wendland interpolation of a map: how far is it to the next US airport, anywhere in the country?

The airports come with the vega-datasets package. Run: python examples/interpolate_map.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from vega_datasets import local_data

import kcore as kc


def main(picture: str) -> None:
    airports = local_data.airports().query("24 < latitude < 50 and -125 < longitude < -66")
    sites = airports[["latitude", "longitude"]].to_numpy()
    kilometres = kc.Linear().on_sphere().nearest(sites, neighbors=100).distances
    log_spacing, radius = np.log(kilometres[:, :3].mean(axis=1)), np.median(kilometres[:, -1])

    kernel = kc.Wendland(radius).on_sphere()
    K = kernel.sparse(sites)
    weights = kc.solve(kernel, sites, log_spacing - log_spacing.mean(), ridge=0.3, method="sparse").coefficients
    print(f"{len(sites):,} airports, radius {radius:.0f} km, {K.nnz:,} entries ({K.nnz / len(sites) ** 2:.1%} of all)")

    longitude, latitude = np.meshgrid(np.linspace(-126, -66, 900), np.linspace(24, 50, 500))
    K_grid = kernel.sparse(np.column_stack([latitude.ravel(), longitude.ravel()]), sites)
    spacing = np.exp(K_grid @ weights + log_spacing.mean())
    spacing[K_grid.sum(axis=1) < 0.3] = np.nan  # too far from any airport to say

    figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
    image = axes.pcolormesh(longitude, latitude, spacing.reshape(latitude.shape), norm="log", cmap="magma_r")
    axes.plot(airports["longitude"], airports["latitude"], "k.", markersize=0.8)
    axes.set(xlabel="longitude", ylabel="latitude", aspect=1.25, title="Mean distance to the three nearest airports")
    figure.colorbar(image, label="km", ticks=[15, 20, 30, 40, 60, 80], format="%d").minorticks_off()
    figure.savefig(picture, dpi=80)
    print(f"wrote {picture}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "map.png")
