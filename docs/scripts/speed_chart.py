"""Draw the README's chart from the tables of docs/benchmarks.md. Run: python docs/scripts/speed_chart.py"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1]
#: A job in the tables, and its label in the chart.
JOBS = {
    "RBF kernel": "RBF matrix  vs scikit-learn",
    "`c1 * RBF + c2 * Matern * RBF`": "A sum of products of kernels  vs scikit-learn",
    "A million uniform 2-D points, 50 neighbours each": "Sparse matrix, a million points  vs SciPy",
    "10 neighbours of every row of letter, 20,000 x 16": "Nearest neighbours  vs scikit-learn",
    "Fit `SVC` on letter, two classes": "Training an SVM  vs scikit-learn",
    "Exact fit and prediction, 1,000 x 6": "Exact Gaussian process  vs scikit-learn",
    "Fit `KernelRidge` on letter, and predict": "Kernel ridge regression  vs scikit-learn",
    "Tanimoto similarities of 10,000 x 10,000 fingerprints of 2,048 bits": "Tanimoto similarities  vs RDKit",
    "RBF in PyTorch, forward and backward": "Backpropagation through RBF  vs PyTorch",
    "RBF matrix times a vector, without storing it, 10,000 x 10,000 x 16": "Matrix-free product  vs KeOps",
}


def speedups() -> np.ndarray:
    """The last two columns of each job's row: its speed-ups with AVX-512 and with AVX2."""
    lines = (DOCS / "benchmarks.md").read_text(encoding="utf-8").splitlines()
    rows = {cells[0]: cells[-2:] for cells in (line.strip("| ").split(" | ") for line in lines)}
    return np.array([[float(cell.removesuffix("x")) for cell in rows[job]] for job in JOBS])


if __name__ == "__main__":
    figure = Figure(figsize=(8, 4), dpi=100, layout="constrained")
    ax, positions, (avx512, avx2) = figure.subplots(), np.arange(len(JOBS)), speedups().T
    for ratios, offset, name, color in (avx512, -0.2, "AVX-512", "#1f5fa0"), (avx2, 0.2, "AVX2", "#a9c8e8"):
        bars = ax.barh(positions + offset, ratios, height=0.4, color=color, label=name)
        ax.bar_label(bars, fmt="%gx", padding=3, fontsize=8)
    ax.axvline(1, color="0.6", linewidth=0.8)
    ax.set_yticks(positions, list(JOBS.values()))
    ax.set_xlabel("times as fast as the peer, on two cores")
    ax.margins(x=0.08, y=0.02)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=9)
    ax.legend(loc="upper right", fontsize=9, frameon=False)
    figure.savefig(DOCS / "images" / "speed.png")
