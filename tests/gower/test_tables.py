"""Tables as users hold them, and what Gower refuses."""

import copy
import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kcore as kc

NA, nan = kc.NOT_APPLICABLE, np.nan
DAYS = [dt.date(2020, 1, day) for day in (1, 2, 11)]
STAMPS = pd.to_datetime(DAYS)
SIZES = ["S", "M", "L", "XL", "XXL"]
TABLE = {"a": [1, 3, 9, None], "b": [0.5, 2.0, 1.0, 4.0], "c": ["u", None, "v", "u"]}


def close(result, expected):
    assert_allclose(result, expected, rtol=0, atol=1e-12)


def upper(X, **options):
    return kc.Gower(**options)(X)[np.triu_indices(3, 1)]


def test_known_tables():
    close(upper([[-8], [-2], [0]]), [1 / 4, 0, 3 / 4])
    close(upper([[1, nan], [2, 4], [5, 8]], missing="skip"), [3 / 4, 0, 1 / 8])
    close(upper(np.ma.masked_equal([[1, -999], [2, 4], [5, 8]], -999), missing="skip"), [3 / 4, 0, 1 / 8])
    close(upper([[7, 1], [7, 2], [7, 5]]), [7 / 8, 1 / 2, 5 / 8])
    close(upper(sparse.csr_array([[7, 1], [7, 2], [7, 5]])), [7 / 8, 1 / 2, 5 / 8])
    close(upper([[1, "u"], [3, "u"], [9, "v"]]), [7 / 8, 0, 1 / 8])


@pytest.mark.parametrize("number", [float, int, "Int64", "uint8", "float32", object, "int64[pyarrow]"])
@pytest.mark.parametrize("text", [object, "str", "string", "category"])
def test_column_dtypes(number, text):
    X = pd.DataFrame({"a": pd.Series([1, 3, 9], dtype=number), "c": pd.Series(list("uuv"), dtype=text)})
    close(upper(X), [7 / 8, 0, 1 / 8])


QUANTITIES = {
    "dates": DAYS,
    "days": np.array(DAYS, "M8[D]"),
    "pandas": pd.Series(STAMPS),
    "zoned": pd.Series(STAMPS.tz_localize("Asia/Tokyo")),
    "periods": pd.Series(STAMPS.to_period("D")),
    "polars": pl.Series(DAYS),
    "arrow": pa.chunked_array([DAYS]),
    "durations": pd.Series(STAMPS - STAMPS[0]),
    "times": pl.Series([dt.time(hour) for hour in (1, 2, 11)]),
    "decimals": pl.Series([Decimal(n) for n in (1, 2, 11)]),
    "nanoseconds apart": np.array([1, 2, 11], "m8[ns]") + np.datetime64("2020-01-01"),
    "long integers": np.array([1, 2, 11]) + 2**60,
    "long integers in a list": [2**60 + n for n in (1, 2, 11)],
    "a range that overflows": [-1e308, -0.8e308, 1e308],
}


@pytest.mark.parametrize("column", QUANTITIES.values(), ids=QUANTITIES)
def test_quantities(column):
    close(upper({"t": column, "n": [1, 2, 5]}), [33 / 40, 0, 7 / 40])


def test_dates_agree_across_libraries_and_take_intervals():
    k = kc.Gower().fit({"t": pd.Series([*STAMPS, pd.NaT])})
    for name in ("dates", "days", "polars", "arrow"):
        close(k({"t": DAYS[:1]}, {"t": QUANTITIES[name]}), [[1, 0.9, 0]])
    close(k({"t": DAYS[:1]}, {"t": [kc.About(DAYS[1], dt.timedelta(1)), kc.Above(STAMPS[1])]}), [[0.9, 0.45]])
    for wrong in ([1.0], QUANTITIES["zoned"]):
        with pytest.raises(ValueError, match=r"Y's column 't'.*row 0.*holds dates, not"):
            k({"t": DAYS}, {"t": wrong})


GAPPED = {
    "pandas": pd.DataFrame(TABLE),
    "nullable": pd.DataFrame(TABLE).convert_dtypes(),
    "objects": pd.DataFrame(TABLE | {"a": [1, 3, 9, pd.NA], "c": ["u", nan, "v", "u"]}, dtype=object),
    "polars null": pl.DataFrame(TABLE),
    "polars NaN": pl.DataFrame(TABLE | {"a": [1.0, 3, 9, nan]}).with_columns(pl.col("c").cast(pl.Categorical)),
    "arrow null": pa.table(TABLE),
    "arrow NaN": pa.table(TABLE | {"a": [1, 3, 9, nan], "c": pa.array(TABLE["c"]).dictionary_encode()}),
    "pandas on arrow": pa.table(TABLE).to_pandas(types_mapper=pd.ArrowDtype),
    "rows": list(map(list, zip(*TABLE.values(), strict=True))),
}


@pytest.mark.parametrize("X", GAPPED.values(), ids=GAPPED)
def test_gaps_are_the_same_in_every_library(X):
    before = repr(X)
    assert_array_equal(kc.Gower()(X), kc.Gower()(TABLE))
    assert_array_equal(kc.Gower().fit(TABLE)(X), kc.Gower().fit(X)(TABLE))
    assert repr(X) == before


ORDERED = {
    "pandas": pd.Series(pd.Categorical(["S", "M", "XXL"], SIZES, True)),
    "polars": pl.Series(["S", "M", "XXL"], dtype=pl.Enum(SIZES)),
    "arrow": pa.chunked_array([pa.DictionaryArray.from_arrays([0, 1, 4], SIZES, ordered=True)]),
    "bins": pd.cut(pd.Series([0.5, 1.5, 4.5]), range(6)),
}


@pytest.mark.parametrize("column", ORDERED.values(), ids=ORDERED)
def test_ordered_categories_go_by_position(column):
    close(upper({"size": column}), [3 / 4, 0, 1 / 4])


def test_new_ordinal_cells():
    k = kc.Gower().fit({"size": ORDERED["pandas"]})
    Y = ["L", "huge", "tiny", kc.Between("M", "XL"), kc.OneOf("M", "XXL"), kc.About("L", 1)]
    close(k({"size": ["S", "huge"]}, {"size": Y}), [[0.5, 0, 0, 0.5, 3 / 8, 0.5], [0, 1, 0, 0, 0, 0]])
    close(kc.Gower({0: "ordinal"}).fit([[1], [10], [1000]])([[1]], [[10], [505], [9999]]), [[0.5, 0.25, 0]])
    close(upper({"size": ORDERED["pandas"]}, ranges={"size": ("S", "L")}), [0.5, 0, 0.5])


def test_new_rows():
    k = kc.Gower().fit(X := pd.DataFrame({"c": pd.Categorical(["ant", "bee"])}))
    Y = pd.DataFrame({"extra": [[1], [2], [3]], "c": pd.Categorical(["bee", "cow", "cow"])})
    assert_array_equal(k(X, Y), [[0, 0, 0], [1, 0, 0]])
    assert_array_equal(k({"c": ["dog", "cow"]}, Y), [[0, 0, 0], [0, 1, 1]])
    k = kc.Gower().fit([[1], [3]])
    assert k([[1]], [[2]])[0, 0] == k([[1]], [[2], [101]])[0, 0] == k([[1]], [[None]])[0, 0] == 1 / 2
    k = kc.Gower().fit(TABLE)
    assert_array_equal(k(TABLE, dict(reversed(TABLE.items()))), k(TABLE))


def test_pandas_intervals():
    expected = kc.Gower()({"a": [kc.Between(0, 2), kc.Between(1, 4), None]})
    assert_array_equal(kc.Gower()(pd.DataFrame({"a": [pd.Interval(0, 2), pd.Interval(1, 4), None]})), expected)
    close(expected[0, 0], 1 - 0.5 / 3)


@pytest.mark.parametrize("cell", [" 3", "n/a", "1,5"])
def test_text_among_numbers_is_refused_unless_typed(cell):
    with pytest.raises(ValueError, match=f"column 'a' has '{cell}' at row 1"):
        kc.Gower()({"a": [1, cell, 2]})
    with pytest.raises(ValueError, match=r"column 'a' has .* numbers as text"):
        kc.Gower()(pl.DataFrame({"a": ["1", cell, "2"]}))
    close(upper({"a": [1, cell, 1]}, types={"a": "nominal"}), [0, 1, 0])


def test_text_in_a_column_typed_numeric_is_parsed():
    close(upper({"a": [1, " 3", "9"]}, types={"a": "numeric"}), [3 / 4, 0, 1 / 4])


REFUSED = [
    ("'n/a' at row 1", lambda: kc.Gower({"a": "numeric"})({"a": [1, "n/a"]})),
    ("inf at row 1", lambda: kc.Gower()([[1.0], [np.inf]])),
    ("inf at row 1", lambda: kc.Gower()({"a": [1, np.inf]})),
    ("complex", lambda: kc.Gower()(np.array([[1j]]))),
    ("2-D", lambda: kc.Gower()([1, 2])),
    ("one value", lambda: kc.Gower()({"a": [[1], [2]]})),
    ("among numbers", lambda: kc.Gower()({"a": [1, DAYS[0]]})),
    ("no values", lambda: kc.Gower()([[None]])),
    ("2 at row 1.*presence", lambda: kc.Gower({0: "asymmetric"})([[1], [2]])),
    ("ordered categorical", lambda: kc.Gower({"c": "ordinal"})(TABLE)),
    ("no order", lambda: kc.Gower()({"c": ["u", kc.Below("v")]})),
    (r"types names \['z'\]", lambda: kc.Gower({"z": "nominal"})(TABLE)),
    (r"weights names \['z'\]", lambda: kc.Gower(weights={"z": 1}).fit(TABLE)),
    ("has no range", lambda: kc.Gower(ranges={"c": (0, 1)})(TABLE)),
    ("must be positive", lambda: kc.Gower(weights={0: 0})([[1]])),
    (r"lacks the columns \['b', 'c'\]", lambda: kc.Gower().fit(TABLE)({"a": [1]})),
    ("fitted on 3", lambda: kc.Gower().fit(TABLE)([[1]])),
    ("as text in both", lambda: kc.Gower({0: "nominal"}).fit([[1], [2]])([["1"]])),
    ("one of", lambda: kc.Gower({"a": "number"})),
    ("not negative", lambda: kc.Gower(weights={"a": -1})),
    ("must be a dict", lambda: kc.Gower(weights=[1, 2])),
    ("order", lambda: kc.Gower(ranges={"a": (2, 1)})),
    ("lower first", lambda: kc.Between(2, 1)),
    ("missing part", lambda: kc.Below(nan)),
    ("tolerance", lambda: kc.About(1, -1)),
    ("each as its own argument", lambda: kc.OneOf(["a", "b"])),
]


@pytest.mark.parametrize(("message", "call"), REFUSED)
def test_refusals_name_the_cause(message, call):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_empty_columns_and_ids_draw_warnings():
    with pytest.warns(UserWarning, match=r"leaves out X's columns \['z'\]"):
        k = kc.Gower().fit(TABLE | {"z": [None] * 4})
    assert_array_equal(k(TABLE), kc.Gower()(TABLE))
    ids = {"id": [f"p{n}" for n in range(30)]}
    with pytest.warns(UserWarning, match="'id' has 30 distinct values"):
        kc.Gower().fit(ids)
    kc.Gower({"id": "nominal"}).fit(ids)


def test_summary():
    X = {"t": DAYS, "size": ORDERED["polars"], "c": [True, None, False], "b": [0, 1, 0]}
    assert kc.Gower({"b": "asymmetric"}, weights={"c": 2}).fit(X).summary().splitlines() == [
        "column  type        weight  missing  values",
        "t       numeric     1       0        2020-01-01 to 2020-01-11",
        "size    ordinal     1       0        S < M < L < XL < XXL",
        "c       nominal     2       1        True, False",
        "b       asymmetric  1       0        present in 33%",
    ]


def test_unfitted_it_computes_one_table_and_keeps_nothing():
    frame = pd.DataFrame(TABLE)
    for wrap in (lambda k: k, lambda k: k.normalized(), lambda k: k.on(["a", "c"]) * kc.RBF().on(["b"])):
        k, fitted = wrap(kc.Gower()), wrap(kc.Gower()).fit(frame)
        for method in ("__call__", "distance", "paired"):
            assert_array_equal(getattr(k, method)(frame, frame), getattr(fitted, method)(frame, frame.copy()))
            with pytest.raises(ValueError, match=r"fit.*GramTransformer"):
                getattr(k, method)(frame, frame.copy())
        assert k == wrap(kc.Gower())
        assert k(frame[:0]).shape == (0, 0)


def test_only_types_and_ranges_discard_the_fit():
    k = kc.Gower().fit(TABLE).set_params(weights={"a": 2}, missing="skip")
    assert_array_equal(k(TABLE, dict(TABLE)), kc.Gower(weights={"a": 2}, missing="skip")(TABLE))
    for change in ({"types": {"a": "nominal"}}, {"ranges": {"a": (0, 10)}}):
        with pytest.raises(ValueError, match="fit"):
            copy.copy(k).set_params(**change)(TABLE, dict(TABLE))


def test_dissimilarity():
    k = kc.Gower().fit(TABLE)
    close(k.dissimilarity(TABLE, dict(TABLE)), 1 - k(TABLE))
    close(k.dissimilarity(TABLE), (1 - k(TABLE)) * (1 - np.eye(4)))


def test_cells_survive_pickling_and_copying():
    for cell in (kc.Between(1, 2), kc.Below(1), kc.Above(1), kc.About(1, 2), kc.OneOf("a", "b"), NA):
        assert pickle.dumps(cell, 0).count(b"kcore") == pickle.dumps(cell, 0).count(b"ckcore\n") == 1
        assert pickle.loads(pickle.dumps(cell)) == copy.deepcopy(cell) == eval(repr(cell), dict(vars(kc))) == cell
    assert pickle.loads(pickle.dumps(NA)) is copy.copy(NA) is NA
