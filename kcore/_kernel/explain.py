"""A kernel described in words."""

import textwrap
from typing import Any

from kcore._kernel.properties import Definiteness

_VERDICTS = {
    Definiteness.PSD: "Positive semi-definite {on}: valid in any kernel method.",
    Definiteness.CPD: "Conditionally positive definite {on}: valid in SVMs and kernel PCA, not in Gaussian processes.",
    Definiteness.ND: "Negative definite {on}: a kind of squared distance. k.exp(-1) is positive semi-definite.",
    Definiteness.UNKNOWN: "No guarantee of definiteness {on}: its matrices may have negative eigenvalues.",
}


def _brief(kernel: Any) -> str:
    return textwrap.shorten(repr(kernel), 300, placeholder=" ...")


def explain(kernel: Any, n_features: int | None) -> str:
    definiteness = kernel.definiteness(n_features)
    on = {None: "for any number of features", 1: "on 1 feature"}.get(n_features, f"on {n_features} features")
    traits = {
        "stationary": kernel.is_stationary(),
        "radial": kernel.is_radial(),
        "compact": kernel.is_compact(n_features),
    }
    lines = [
        _brief(kernel),
        _VERDICTS[definiteness].format(on=on),
        ", ".join(trait if holds else f"not {trait}" for trait, holds in traits.items()).capitalize() + ".",
    ]
    if definiteness != Definiteness.PSD:
        path, culprit = _culprit(kernel, n_features, "")
        where = f"at {culprit._name or path}, {_brief(culprit)}" if path else "by the kernel as a whole"
        lines.append(f"The guarantee is lost {where}: {culprit._traits(None).caveat}.")
    return "\n".join(lines)


def _culprit(kernel: Any, n_features: int | None, path: str) -> tuple[str, Any]:
    """The innermost part whose guarantee is already as weak as that of the whole kernel, and its path."""
    is_unknown = kernel.definiteness(n_features) == Definiteness.UNKNOWN
    as_weak = {Definiteness.UNKNOWN} if is_unknown else set(Definiteness) - {Definiteness.PSD}
    width = kernel._parts_width(n_features)
    for name, part in kernel._parts().items():
        if part.definiteness(width) in as_weak:
            return _culprit(part, width, f"{path}__{name}" if path else name)
    return path, kernel
