"""Checks that two contestants computed the same thing."""

import numpy as np
from scipy import sparse

# Looser than kcore's own accuracy, since the peers use fast-math and the dot-product expansion.
TOLERANCES = {np.dtype(np.float64): 1e-9, np.dtype(np.float32): 1e-4}
CHUNK = 1 << 16


def assert_agree(ours, theirs, *, name="the reference", tolerance=None):
    """Same dtype, shape and values, relative to max(1, |value|); for CSR, the same canonical pattern."""
    if sparse.issparse(theirs):
        assert ours.shape == theirs.shape, f"kcore and {name} differ in shape"
        assert ours.format == theirs.format == "csr", f"kcore or {name} did not give CSR"
        assert theirs.has_canonical_format, f"{name} did not give canonical CSR"
        assert np.array_equal(ours.indptr, theirs.indptr), f"kcore and {name} differ in row lengths"
        assert np.array_equal(ours.indices, theirs.indices), f"kcore and {name} differ in columns"
        ours, theirs = ours.data, theirs.data
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), f"kcore and {name} differ in shape or dtype"
    error = _largest_error(ours.ravel(), theirs.ravel())
    assert error <= (TOLERANCES[ours.dtype] if tolerance is None else tolerance), (
        f"kcore and {name} differ by {error:.3g}"
    )


def _largest_error(ours, theirs):
    # In chunks: whole-array temporaries would take longer than the benchmark itself.
    chunks = ((ours[i : i + CHUNK], theirs[i : i + CHUNK]) for i in range(0, ours.size, CHUNK))
    return np.max([np.max(np.abs(a - b) / np.maximum(1, np.abs(b))) for a, b in chunks], initial=0)
