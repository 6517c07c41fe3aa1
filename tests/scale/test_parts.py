"""Blocks, memory-mapped results and progress bars."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kcore as kc
from tests.scale.inputs import normal, on_words, rbf, shared_letters, words
from tests.support.forked import run_forked
from tests.support.platforms import needs_proc


def test_blocks_are_bounded_by_default():
    rows, block = next(kc.RBF().blocks(normal(100_000, 2)))
    assert (rows, block.nbytes) == (slice(0, 80), 64_000_000)


def test_blocks_of_strings_keep_white():
    X = words(1000)
    K = np.vstack([block for _, block in (on_words() + kc.White(2)).blocks(X, rows=970)])
    assert_array_equal(K, shared_letters(X, X) + 2 * np.eye(1000))


def test_blocks_check_before_the_first_is_asked_for():
    with pytest.raises(ValueError, match="NaN"):
        kc.RBF().blocks([[np.nan]])
    with pytest.raises(ValueError, match="rows must be at least 1"):
        kc.RBF().blocks([[1]], rows=0)


@pytest.mark.parametrize("order", "CF")
def test_memmap(tmp_path, order):
    X = normal(1100, 13)
    out = np.lib.format.open_memmap(tmp_path / "K.npy", "w+", float, (1100, 1100), order == "F")
    assert (kc.RBF(0.1) + kc.White(1))(X, out=out) is out
    K = np.load(tmp_path / "K.npy")
    assert_allclose(K, rbf(X, X, 0.1) + np.eye(1100), atol=1e-12)
    assert_array_equal(K, K.T)


def test_copy_on_write_memmap_keeps_its_values(tmp_path):
    X = normal(100, 2)
    np.save(tmp_path / "K.npy", np.zeros((100, 100)))
    assert_allclose(kc.RBF(1)(X, out=np.load(tmp_path / "K.npy", mmap_mode="c")), rbf(X, X, 1), atol=1e-12)


@needs_proc
def test_memmap_is_not_resident(tmp_path):
    growth = run_forked(f"""
        import re, numpy as np, kcore as kc
        peak = lambda: 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        out = np.memmap({str(tmp_path / "K")!r}, float, "w+", shape=(6000, 6000))
        before = peak()
        kc.RBF()(np.arange(6000.0)[:, None], out=out)
        print((peak() - before) / out.nbytes)
    """)
    assert float(growth) < 0.3


def test_progress(capsys):
    X, k = normal(1000, 2), kc.RBF(1)
    assert_allclose(k(X, progress=True), rbf(X, X, 1), atol=1e-12)
    assert "1.00M/1.00M" in capsys.readouterr().err
    list(k.blocks(X, rows=300, progress=True))
    assert "1000/1000" in capsys.readouterr().err
    kc.solve(k, X, X[:, 0], 1, method="operator", rank=20, progress=True)
    assert all(map(capsys.readouterr().err.__contains__, ["20/20", "iterations"]))
    k(X)
    assert capsys.readouterr().err == ""


def test_progress_without_tqdm(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match=r"kcore\[progress\]"):
        kc.RBF()([[1]], progress=True)
