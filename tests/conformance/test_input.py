"""Promise 4: every form of input gives the same result, untouched; bad input gives an error that helps."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import kcore as kc
from tests.support.accuracy import DTYPES, evaluate, exact
from tests.support.case import take
from tests.support.cases import ALL, ON_ARRAYS, each
from tests.support.problem import problem
from tests.support.representatives import READERS
from tests.support.samples import sample

ERRORS = (ValueError, TypeError)


def columns(X):
    return {f"c{j}": X[:, j].copy() for j in range(X.shape[1])}


def read_only(X):
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def untidy_csr(X):
    """Each value is stored as two halves, in falling column order, with the zeros stored too."""
    n, d = X.shape
    indices = np.tile(np.arange(d)[::-1], 2 * n)
    return sparse.csr_array((np.tile(X[:, ::-1] / 2, 2).ravel(), indices, 2 * d * np.arange(n + 1)), (n, d))


def csr_with_long_indices(X):
    S = sparse.csr_array(X)
    S.indices, S.indptr = S.indices.astype(np.int64), S.indptr.astype(np.int64)
    return S


TABLES = {
    "pandas": lambda X: pd.DataFrame(columns(X)),
    "polars": lambda X: pl.DataFrame(columns(X)),
    "arrow": lambda X: pa.table(columns(X)),
}
FORMS = {
    "C order": np.ascontiguousarray,
    "Fortran order": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "negative strides": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "swapped bytes": lambda X: X.astype(X.dtype.newbyteorder()),
    "read-only": read_only,
    "unaligned": unaligned,
    "nothing masked": np.ma.masked_invalid,
    **TABLES,
    "csr_array": sparse.csr_array,
    "csr_matrix": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "lil": sparse.lil_array,
    "untidy csr": untidy_csr,
    "csr with long indices": csr_with_long_indices,
}


def contents(data):
    """The bytes of an input; for CSR, as they are stored, so that sorting in place shows."""
    if sparse.issparse(data):
        return pickle.dumps((data.data, data.indices, data.indptr) if data.format == "csr" else data.toarray())
    return np.asarray(data).tobytes()


def check_forms(case, dtype, names):
    k, p = case.kernel(6), problem(case, 7, 6, kind="zeros", dtype=dtype)
    for name in names:
        X, Y = map(FORMS[name], p.inputs())
        before = contents(X), contents(Y)
        p.cross.check(k(X, Y), name)
        p.gram.check(k(X), name)
        assert (contents(X), contents(Y)) == before, name


@each(ON_ARRAYS)
def test_every_form_gives_the_same_result_and_is_untouched(case):
    """A kernel that reads its input as another does needs only an array, a table and a sparse matrix."""
    for dtype in DTYPES:
        check_forms(case, dtype, FORMS if case in READERS else ["negative strides", "pandas", "untidy csr"])


@pytest.mark.parametrize("first", ["C order", "pandas", "polars", "csr_array"])
@pytest.mark.parametrize("second", FORMS)
def test_forms_mix(first, second):
    case = next(case for case in ALL if case.name == "RBF-per-feature")
    p = problem(case, 7, 6, kind="zeros")
    X, Y = p.inputs()
    X, Y = FORMS[first](X), FORMS[second](Y)
    p.cross.check(case.kernel(6)(X, Y))
    p.cross[np.diag_indices(7)].check(case.kernel(6).paired(X, Y))


@each(ON_ARRAYS)
def test_sparse_input_is_as_accurate_as_dense(case):
    for kind, dtype in product(["zeros", "far_from_origin", "near_duplicates", "mixed_magnitudes"], DTYPES):
        problem(case, 104, 14, kind=kind, dtype=dtype).check(sparse.csr_array, kind, kind == "mixed_magnitudes")


@each(READERS)
def test_lists_and_memory_maps(case, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "input.npy"
    k, p = case.kernel(4), problem(case, 9, 4)
    p.check(np.ndarray.tolist, "lists")
    X, Y = p.inputs()
    np.save(path, X)
    p.cross.check(k(np.load(path, mmap_mode="r"), Y))


WHOLE_NUMBERS = np.array([[0.0, 1, 120], [100, 0, 3], [2, 2, 0], [0, 0, 0]])


@each([case for case in ON_ARRAYS if np.array_equal(case.domain(WHOLE_NUMBERS), WHOLE_NUMBERS)])
def test_other_numbers_become_float64(case):
    for dtype in (bool, np.uint8, np.int8, np.int32, np.uint64, np.float16):
        Z = WHOLE_NUMBERS.astype(dtype)
        exact(case, Z.astype(np.float64)).check(case.kernel(3)(Z, Z), str(dtype))


@each(ON_ARRAYS)
def test_mixed_precision_is_float64(case):
    k, Z = case.kernel(3), case.data(5, 3, dtype=np.float32)
    expected = exact(case, Z)
    expected.check(k(Z, Z.astype(np.float64)))
    expected.check(k(Z.astype(np.float64), Z))


@each(ON_ARRAYS)
def test_tables_are_matched_by_name(case):
    k, p = case.kernel(4), problem(case, 9, 4)
    X, Y = p.inputs()
    shuffled = {name: columns(Y)[name] for name in ("c2", "c0", "c3", "c1")}
    for table in (pd.DataFrame, pl.DataFrame, pa.table) if case in READERS else [pl.DataFrame]:
        p.cross.check(k(TABLES["pandas"](X), table(shuffled)))
        p.cross[np.diag_indices(9)].check(k.paired(TABLES["polars"](X), table(shuffled)))


def test_table_of_mixed_column_types():
    frame = pd.DataFrame({"a": [True, False], "b": pd.array([2, 3], "Int64"), "c": np.float32([0.5, 4])})
    K = kc.Linear()(frame)
    assert K.dtype == np.float64
    assert K.tolist() == [[5.25, 8], [8, 25]]


@each(ALL)
def test_zero_rows_give_an_empty_result(case):
    k, X = case.kernel(3), case.data(4, 3)
    none = take(X, [])
    assert [k(none).shape, k(none, X).shape, k(X, none).shape] == [(0, 0), (0, 4), (4, 0)]
    assert k.diag(none).shape == k.paired(none, none).shape == (0,)


@each(ALL)
def test_results_are_fresh_and_writable(case):
    k, X = case.kernel(1), case.data(4, 1)
    for call in (lambda: k(X), lambda: k(X, X), lambda: k.diag(X), lambda: k.paired(X, X)):
        first = call()
        kept = first.copy()
        assert type(first) is np.ndarray
        first[...] = np.arange(first.size).reshape(first.shape)
        assert first.ravel().tolist() == list(range(first.size))
        assert np.array_equal(evaluate(call), kept)


@each(ON_ARRAYS)
def test_non_finite_cells_are_refused_with_their_place(case):
    k, good = case.kernel(3), case.data(4, 3)
    for value in (np.nan, np.inf, -np.inf):
        bad = good.copy()
        bad[2, 1] = value
        calls = [("X", k, [bad]), ("X", k, [bad, good]), ("Y", k, [good, bad])]
        for name, method, arguments in [*calls, ("X", k.diag, [bad]), ("Y", k.paired, [good, bad])]:
            with pytest.raises(ERRORS, match="row 2, column 1") as error:
                method(*arguments)
            error.match(rf"\b{name}\b")


@pytest.mark.parametrize("form", ["Fortran order", "swapped bytes", "csr_array", "csc", "coo", *TABLES])
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_place_of_a_nan_is_right_in_every_form(form, dtype):
    bad = sample("zeros", 300, 5, dtype).copy()
    bad[298, 3] = np.nan
    with pytest.raises(ERRORS, match=r"row 298, column (3|'?c3)") as error:
        kc.RBF()(np.ones((2, 5), dtype), FORMS[form](bad))
    error.match(r"\bY\b")


BAD_INPUT = {
    "masked": np.ma.masked_equal([[1.0, 2.0], [3.0, -9.0]], -9),
    "complex": np.array([[1 + 1j, 2], [3, 4]]),
    "complex sparse": sparse.csr_array(np.array([[1 + 1j, 2], [3, 4]])),
    "scalar": 3.0,
    "1-D": np.array([1.0, 2.0]),
    "3-D": np.ones((2, 2, 2)),
    "ragged": [[1.0, 2.0], [3.0]],
    "None in a list": [[1.0, None], [3.0, 4.0]],
    "text": [["a", "b"], ["c", "d"]],
    "numbers as text": np.array([["1", "2"], ["3", "4"]]),
    "dates": np.array([[1, 2], [3, 4]], "datetime64[D]"),
    "text column": pd.DataFrame({"a": [1.0, 2.0], "b": ["u", "v"]}),
    "pandas null": pd.DataFrame({"a": [1.0, 2.0], "b": pd.array([1, None], "Int64")}),
    "polars null": pl.DataFrame({"a": [1.0, 2.0], "b": [1, None]}),
    "arrow null": pa.table({"a": [1.0, 2.0], "b": [1, None]}),
}


@pytest.mark.parametrize("bad", BAD_INPUT.values(), ids=BAD_INPUT)
def test_bad_input_is_refused_by_name(bad):
    with pytest.raises(ERRORS, match=r"\bX\b"):
        kc.RBF()(bad)
    with pytest.raises(ERRORS, match=r"\bY\b"):
        kc.RBF()(np.ones((2, 2)), bad)


def test_one_dimensional_input_is_told_the_remedy():
    with pytest.raises(ERRORS, match=r"reshape|\[:, None\]"):
        kc.RBF()(np.arange(3.0))


@each(ON_ARRAYS)
def test_mismatched_shapes_are_refused(case):
    k = case.kernel(3)
    with pytest.raises(ERRORS, match=r"\bY\b"):
        k(case.data(4, 3), case.data(4, 5))
    with pytest.raises(ERRORS, match=r"\bY\b"):
        k.paired(case.data(4, 3), case.data(1, 3))


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_mismatched_names_are_refused(table):
    with pytest.raises(ERRORS, match=r"weight|height"):
        kc.RBF()(table({"age": [1.0], "weight": [2.0]}), table({"age": [1.0], "height": [2.0]}))
