"""Draw the README's chart from the tables of docs/benchmarks.md. Run: python docs/scripts/speed_chart.py"""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1]
#: A row of the tables, and its label here.
ROWS = {
    "RBF, float64": "RBF, 4,000 x 4,000 x 16  vs scikit-learn",
    "RBF, float32": "RBF, float32  vs scikit-learn",
    "RBF against PyTorch, JAX, Numba": "RBF  vs PyTorch",
    "Laplacian": "Laplacian  vs scikit-learn",
    "Polynomial": "Polynomial  vs scikit-learn",
    "Canberra against SciPy": "Canberra  vs SciPy",
    "ANOVA": "ANOVA  vs JAX and Numba",
    "`c1 * RBF + c2 * Matern(nu=1.5) * RBF`": "RBF + Matern * RBF  vs scikit-learn",
    "CSR, 1,000,000 uniform 2-D points, 50 neighbours": "Sparse, a million points  vs SciPy's k-d tree",
    "RBF matvec, 10,000 x 10,000, 16 features": "Matrix-free product  vs PyKeOps",
}


def speedups() -> dict[str, list[float]]:
    """For each label, the ratio on new pages and, if there is one, on recycled pages."""
    lines = (DOCS / "benchmarks.md").read_text(encoding="utf-8").splitlines()
    ratios = {cells[0]: cells[3] for line in lines if len(cells := line[2:].split(" | ")) > 4}
    return {label: [float(word.strip("()x")) for word in ratios[case].split()] for case, label in ROWS.items()}


if __name__ == "__main__":
    figure = Figure(figsize=(8, 3.3), dpi=100, layout="constrained")
    ax, rows = figure.subplots(), speedups()
    first, again = ([ratios[index] for ratios in rows.values()] for index in (0, -1))
    pale = ax.barh(list(rows), again, color="#a9c8e8", label="a repeated call, on recycled pages")
    dark = ax.barh(list(rows), first, color="#1f5fa0", label="a first call")
    for row, ratios in enumerate(rows.values()):
        ax.text(max(ratios) + 0.3, row, " / ".join(f"{ratio:.1f}x" for ratio in ratios), va="center", fontsize=9)
    ax.axvline(1, color="0.6", linewidth=0.8)
    ax.set(xlabel="times as fast as the peer, on two cores", xlim=(0, 1.25 * max(again)))
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=9)
    figure.legend(handles=[dark, pale], loc="outside upper right", ncols=2, fontsize=9, frameon=False)
    figure.savefig(DOCS / "images" / "speed.png")
