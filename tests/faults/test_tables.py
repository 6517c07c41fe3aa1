"""Tables as people save and load them."""

import datetime as dt
import io
import pickle
import unicodedata
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import kcore as kc
from kcore.pairwise import euclidean_distances, pairwise_kernels, rbf_kernel
from kcore.sklearn import SVC, SVR, GaussianProcessRegressor, GramTransformer, KernelPCA, KernelRidge

FORMS = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "records": lambda table: pd.DataFrame(table).to_dict("records"),
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
DECOMPOSED = unicodedata.normalize("NFD", "Malmö")


def close(result, expected):
    assert_allclose(result, expected, rtol=0, atol=1e-12)


@each_form
def test_spaces_accents_and_blanks(form):
    clean = {"city": ["Oslo", "Malmö", "Oslo", "Malmö", None, "Oslo", None]}
    messy = form({"city": [" Oslo ", DECOMPOSED, "Oslo", "Malmö\xa0", "", "Oslo\t", "  "]})
    shares = np.array([[1, 0], [0, 1], [1, 0], [0, 1], [0.6, 0.4], [1, 0], [0.6, 0.4]])
    close(kc.Gower()(messy), shares @ shares.T)
    close(kc.Gower().fit(clean)(messy, clean), shares @ shares.T)
    close(kc.Gower().against(messy)(clean), shares @ shares.T)
    assert kc.Gower().fit(messy).summary().splitlines()[1].split() == ["city", "nominal", "1", "2", "Oslo,", "Malmö"]


def test_text_is_cleaned_in_every_kind_of_column():
    sizes = pd.Categorical([" S", "M", "", "L ", "S"], ["", " S", "S", "M", "L "], ordered=True)
    k = kc.Gower().fit({"c": pd.Series(sizes)})
    close(k({"c": ["S"]}, {"c": ["s", "M ", "L", " ", kc.Between(" S", "m")]}), [[1, 0.5, 0, 0.625, 0.75]])
    close(kc.Gower()({"c": [0, " ", 4]})[0], [1, 0.5, 0])
    close(kc.Gower({"c": "numeric"})({"c": ["0", "", " 4"]})[0], [1, 0.5, 0])
    close(kc.Gower({"c": "asymmetric"})({"c": [1, "", 1]})[0], [1, 1, 1])
    k = kc.Gower().fit({"c": ["a", "b", "c"]})
    close(k({"c": ["a", "new"]}, {"c": [kc.OneOf(" a", "B"), " new "]}), [[0.5, 0], [0, 1]])
    with pytest.warns(UserWarning, match=r"leaves out X's columns \['c'\]"):
        close(kc.Gower()({"n": [0, 1], "c": ["", " "]}), np.eye(2))
    close(kc.Gower(missing="skip")({"n": [0, 1, 2], "c": ["a", "", "b"]})[0], [1, 0.5, 0])


@each_form
def test_letter_case_in_new_rows(form):
    table = {"c": ["Oslo", "Gießen", "Malmö"]}
    close(kc.Gower().against(form(table))(form({"c": ["OSLO", "GIESSEN ", DECOMPOSED.upper()]})), np.eye(3))
    with pytest.warns(UserWarning, match="both 'AA' and 'aa'"):
        k = kc.Gower().fit(genes := form({"c": ["AA", "aa"]}))
    close(k(form({"c": [" AA", "aa"]}), genes), np.eye(2))
    with pytest.warns(UserWarning, match="'Aa' at row 0.*letter case"):
        close(k(form({"c": ["Aa"]}), genes), [[0, 0]])


def stored(levels):
    """A Gower as earlier versions fitted it, which took every text for a level."""
    k = kc.Gower().fit({"c": [f"level {n}" for n in range(len(levels))]})
    k._fitted["columns"][0]["levels"] = levels
    return pickle.loads(pickle.dumps(k))


def test_a_stored_kernel_keeps_its_levels_and_types():
    levels = ["Oslo", " Oslo", "", "Malmö", DECOMPOSED, " Lima ", "2020-01-15", "2020-01-16"]
    k, table = stored(levels), {"c": levels}
    close(k(table, dict(table)), np.eye(8))
    close(k({"c": ["Lima", "2020/01/16"]}, table), np.eye(8)[[5, 7]])


DATES = {
    "dashes": ["2020-01-15", "2020-01-16", "2020-01-25"],
    "slashes": ["2020/01/15", " 2020/1/16", "2020/01/25"],
    "dots": ["2020.01.15", "2020.01.16", "2020.01.25"],
    "clocks": ["2020-01-15 0:00", "2020-01-16T00:00:00", "2020/01/25 00:00:00.000"],
    "objects": [dt.date(2020, 1, 15), dt.date(2020, 1, 16), dt.date(2020, 1, 25)],
}
BY_DAYS = 1 - cdist(*[[[15], [16], [25]]] * 2) / 10


@each_form
def test_dates_as_text(form):
    for fitted in DATES.values():
        reference = kc.Gower().against(form({"d": fitted}))
        for new in DATES.values():
            close(reference(form({"d": new})), BY_DAYS)


def test_dates_as_text_with_zones_fractions_gaps_and_spans():
    for cells in (
        ["2020-01-15T01:00:00Z", "2020-01-15 03:00+01:00", "2020-01-15 11:00:00 UTC"],
        [f"2020-01-15 00:00:00.{n:09}" for n in (1, 2, 11)],
        [dt.date(2020, 1, 15), "2020-01-16", "2020-01-25"],
        ["9999-12-21", "9999-12-22", "9999-12-31"],
    ):
        close(kc.Gower()({"d": cells}), BY_DAYS)
    close(kc.Gower()({"d": ["2021-01", "2021-02", "2021-03"]})[0], [1, 28 / 59, 0])
    close(kc.Gower()({"d": ["2020-01-15", "", "2020-01-25"]})[0], [1, 0.5, 0])
    close(kc.Gower({"d": "ordinal"})({"d": DATES["slashes"]})[0], [1, 0.5, 0])
    k = kc.Gower(ranges={"d": ("2020-01-15", "2020-02-04")}).fit({"d": DATES["dashes"]})
    cells = [kc.Between("2020-01-15", "2020-01-25"), kc.About("2020-01-17", dt.timedelta(1))]
    close(k({"d": ["2020-01-15"]}, {"d": cells}), [[0.75, 0.9]])
    with pytest.raises(ValueError, match="in durations"):
        kc.About("2020-01-17", 1)
    close(kc.Gower()({"season": ["2010-11", "2011-12", "2012-13", "2013-14"]}), np.eye(4))


def test_other_dates_get_a_message():
    with pytest.raises(ValueError, match=r"'15/01/2020' at row 0.*start with its year"):
        kc.Gower().fit({"d": DATES["dashes"]})({"d": ["15/01/2020"]})
    for bad in ("15/01/2020", "2020-02-30", "N/A"):
        with pytest.raises(ValueError, match=f"'{bad}' at row 3, among dates"):
            kc.Gower()({"d": [*DATES["dashes"], bad]})
    with pytest.warns(UserWarning, match="dates or times as text"):
        k = kc.Gower().fit({"d": ["15/01/2020", "16/01/2020"]})
    k({"d": ["7/1/2020"]})
    for other in ("2020-01-15", "15.01.2020", "15 Jan 2020"):
        with pytest.warns(UserWarning, match="a date that is written unlike the fitted levels"):
            k({"d": [other]})


@pytest.mark.parametrize("bad", ["#DIV/0!", "#VALUE!", "Err:502", "12 kg", "<0.5", "1O", "unknown"])
@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize("cells", [[1.5, 2], [0.5, 1] * 30, [34, 51, 28], [*range(18, 70)] * 9, np.arange(40) / 7])
def test_a_bad_cell_among_numbers(cells, read, bad):
    lines = [f"{row},{cell}" for row, cell in enumerate([cells[0], bad, *cells[1:]])]
    table = read(io.StringIO("\n".join(["n,c", *lines])))
    with pytest.raises(ValueError, match=f"column 'c' has '{bad}' at row 1"):
        kc.Gower().fit(table)
    kc.Gower({"c": "nominal"}).fit(table)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_cell_of_spaces_among_numbers_is_a_gap(read):
    close(kc.Gower()(read(io.StringIO("n,c\n7,0\n7, \n7,4.0\n")))[0], [1, 0.75, 0.5])


@pytest.mark.parametrize("blank", ["", " "])
def test_blank_text_among_numbers(blank):
    close(kc.Gower()({"c": ["1.5", "2.5", blank, "3.5"]})[0], [1, 0.5, 0.5, 0])
    for first in ("02134", "007", "10001"):
        with pytest.raises(ValueError, match=f"'{first}' at row 0, and seems to hold numbers as text"):
            kc.Gower()({"c": [first, "90210", blank, "60601"]})


@pytest.mark.parametrize("blank", ["", " "])
def test_a_tick_box(blank):
    with pytest.warns(UserWarning, match="only 'X' at row 0 and blank text"):
        kc.Gower()({"smoker": ["X", blank, "X", blank]})


def same(cells):
    return np.equal.outer(*[np.array(cells, object)] * 2)


@pytest.mark.parametrize(
    "cells",
    [
        *(["0"] * 35 + ["1", "2"] * 10 + ["3+"] * n for n in (1, 5, 13, 14, 60)),
        *([*map(str, range(1, 23)), "X", "Y"] * n for n in (1, 3)),
        *(["K", *map(str, range(1, 13))] * n for n in (1, 5)),
        ["2", "3", "4", "5more"] * 10,
        ["0", "1"] * 30 + ["unknown"],
        [*map(str, range(3000, 3090)), *(f"PC {n}" for n in range(30))] * 2,
    ],
)
def test_words_beside_numbered_categories(cells):
    with pytest.warns(UserWarning, match="mostly numbers as text|like an id"):
        close(kc.Gower()({"c": cells}), same(cells))


@pytest.mark.parametrize("n_bad", [1, 2, 50])
def test_the_share_of_bad_cells_does_not_matter(n_bad):
    for good, bad in ((["1.5", "2.5", "3.1"], "oops"), (["0", "1"] * 9, "#DIV/0!"), (DATES["dashes"], "never")):
        with pytest.raises(ValueError, match=f"'{bad}' at row {len(good)}"):
            kc.Gower()({"c": good + [bad] * n_bad})


def test_seasons_periods_and_versions_are_no_dates():
    for cells in (
        ["2008-09", "2009-10", "2010-11", "2011-12"] * 3 + ["unknown"],
        ["2009-10", "2010-11", "2011-12", "2012-13"],
        ["2001-05", "2011-15"],
        ["2001-05", "2006-10"],
        ["2001-05", "2006-10", "2011-20"],
    ):
        close(kc.Gower()({"c": cells}), same(cells))
    for cells in (["2023.1.1", "2023.2.0"], ["2023.1.1", "2023.1.2", "2024.1.1"]):
        with pytest.warns(UserWarning, match="dates or times as text"):
            k = kc.Gower().fit({"c": cells})
        close(k({"c": [*cells, "2024.2.0"]}), np.eye(len(cells) + 1))
    close(kc.Gower()({"c": ["2000-01", "2000-02", "2000-03"]})[0], [1, 29 / 60, 0])


def test_an_unseen_name_does_not_clean_all_the_levels_again(monkeypatch):
    k = kc.Gower({"c": "nominal"}).fit({"c": [f"town {n}" for n in range(500)]})
    k({"c": ["Nowhere"]})
    seen = []
    monkeypatch.setattr("kcore.kernels.gower.scales.cleaned", lambda text: seen.append(text) or text)
    close(k({"c": ["Elsewhere", "TOWN 7"]}, {"c": ["town 7"]}), [[0], [1]])
    assert 0 < len(seen) < 10


def test_several_bad_cells_beside_blanks():
    with pytest.raises(ValueError, match="'#REF!' at row 21"):
        kc.Gower()({"c": ["", *map(str, range(20)), "#REF!", "oops", "#REF!"]})


FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"]).sample(frac=1, random_state=0)
ROWS = FRAME.to_numpy()


def parquet(frame):
    pq.write_table(pa.table(frame), file := io.BytesIO())
    return io.BytesIO(file.getvalue())


WITH_INDEX = {
    "arrow": pa.table(FRAME),
    "batch": pa.RecordBatch.from_pandas(FRAME.rename_axis("id")),
    "named": pq.read_table(parquet(FRAME.rename_axis("id"))),
    "two levels": pa.table(
        FRAME.set_axis(pd.MultiIndex.from_arrays([FRAME.index, ["u", "v"] * 15], names=["id", None]))
    ),
    "polars": pl.read_parquet(parquet(FRAME)),
    "pandas": pa.table(FRAME).to_pandas(ignore_metadata=True),
    "dict": pa.table(FRAME).to_pydict(),
    "records": pa.table(FRAME).to_pylist(),
}


@pytest.mark.parametrize("table", WITH_INDEX.values(), ids=WITH_INDEX)
def test_a_stored_index_is_no_feature(table):
    expected = np.exp(-cdist(ROWS, ROWS, "sqeuclidean") / 2)
    for K in (kc.RBF()(table), kc.RBF()(FRAME, table), kc.RBF().against(table)(ROWS), rbf_kernel(table)):
        close(K, expected)
    close(euclidean_distances(table), cdist(ROWS, ROWS))
    close(kc.Linear().on(-1)(table), np.outer(FRAME.b, FRAME.b))
    close(kc.Gower()(table), 1 - cdist(*[ROWS / np.ptp(ROWS, axis=0)] * 2, "cityblock") / 2)
    assert kc.contract_gradient(kc.RBF(), np.eye(30), table, wrt="X").shape == ROWS.shape
    if hasattr(table, "columns"):
        close(pairwise_kernels(table, metric=np.dot), ROWS @ ROWS.T)


@pytest.mark.parametrize("table", WITH_INDEX.values(), ids=WITH_INDEX)
def test_estimators_leave_out_a_stored_index(table):
    for model in (
        SVR(kernel=kc.Gower()),
        KernelRidge(kc.RBF([1, 2])),
        GaussianProcessRegressor(kc.RBF(), optimizer=None),
    ):
        expected = model.fit(FRAME, ROWS[:, 0]).predict(FRAME)
        close(model.predict(table), expected)
        model = pickle.loads(pickle.dumps(model.fit(table, ROWS[:, 0])))
        for new in (table, FRAME, ROWS):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "X does not have valid feature names")
                assert_allclose(model.predict(new), expected, atol=1e-6)


def test_a_stored_index_that_is_asked_for_by_name():
    table, ids = WITH_INDEX["named"], FRAME.index.to_numpy()
    for k in (kc.Linear().on("id"), kc.Linear().on(["id"]).fit(table)):
        close(k(table), np.outer(ids, ids))
    as_column = FRAME.assign(id=ids)
    close(kc.Gower(weights={"id": 1})(table), kc.Gower()(as_column))
    close(kc.Gower().fit(as_column)(table), kc.Gower()(as_column))
    close(kc.Linear().fit(as_column).on(["a", "b", "id"])(table), kc.Linear()(as_column))
    close(kc.Linear()(table.select(["id"])), np.outer(ids, ids))


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_an_index_that_was_saved_in_a_csv_file(read):
    table = read(io.StringIO(FRAME.to_csv()))
    for call in (kc.RBF(), kc.Gower(), kc.RBF().against, rbf_kernel):
        with pytest.warns(UserWarning, match="saved index.*index_col=0"):
            call(table)
    kc.RBF().on(["a", "b"])(table)
    kc.Gower(weights={table.columns[0]: 0})(table)


PEOPLE = pd.DataFrame({"age": [20, 30, 60], "city": ["Oslo", "Lima", "Oslo"], "dose": [0.5, 1.5, 2.5]})


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize(("separator", "name"), [(";", "semicolons"), ("\t", "tabs"), ("|", "vertical bars")])
def test_the_wrong_separator(separator, name, read):
    table = read(io.StringIO(PEOPLE.to_csv(sep=separator, index=False)))
    calls = [kc.Gower(), kc.Gower().fit(PEOPLE), kc.RBF(), kc.RBF().on(["age"]), kc.RBF().on([2])]
    calls += [kc.RBF().on(["age"]).fit(PEOPLE), lambda X: SVC(kernel=kc.Gower()).fit(X, [0, 1, 1])]
    for call in calls:
        with pytest.raises((TypeError, ValueError), match=name):
            call(table)
    with pytest.warns(UserWarning, match=name):
        kc.Gower()(pd.read_csv(io.StringIO(PEOPLE.to_csv(sep=separator, index=False, header=False)), header=None))


def test_other_wrong_separators():
    with pytest.raises(ValueError, match="commas"):
        kc.Gower()(pd.read_csv(io.StringIO(PEOPLE.to_csv(index=False)), sep=";"))
    with pytest.raises(ValueError, match="spaces"):
        kc.Gower()(pd.read_csv(io.StringIO(PEOPLE.to_csv(sep=" ", index=False))))
    with_decimal_commas = pd.read_csv(io.StringIO(PEOPLE.to_csv(sep=";", decimal=",", index=False)))
    for k in (kc.Gower(), kc.RBF()):
        with pytest.warns(UserWarning, match="semicolons"):
            k(with_decimal_commas)
    for text in ("id;weight, kg;c\n1;2,5;x\n3;4,1;y\n", "id;weight, kg\n1;2,5\n3;4,1\n", "a;b,c;d\n1;2,5;x\n3;4,1;y\n"):
        with pytest.warns(UserWarning, match="semicolons"):
            kc.Gower()(pd.read_csv(io.StringIO(text)))


def test_one_column_of_text_is_no_wrong_separator():
    for table in (
        {"tags": ["a;b;c", "d;e;f"]},
        {"name, first": ["Lee, Ann", "Roe, Jo"]},
        {"full name": ["A B", "C D"]},
        {"place of birth": ["New York City", "Salt Lake City"]},
        {"home town name": ["New York City", "Salt Lake City"]},
        {"street and number": ["1 Main St", "2 High St"]},
        {"id": [1, 2], "lat;lon": ["1;2", "3;4"]},
    ):
        close(kc.Gower()(table), np.eye(2))
    for name, cells in (("city,state", ["Austin,TX", "Reno,NV"]), ("a;b", ["1;2", "3;4"])):
        table, k = pd.DataFrame({name: cells, "n": [1, 2]}), kc.Gower().on([name])
        close(k(table), np.eye(2))
        close(k.fit(table)(table), np.eye(2))
    close(kc.Gower({"a;b": "nominal"})({"a;b": ["1;2", "3;4"]}), np.eye(2))


@pytest.mark.parametrize(
    "names",
    [
        ("decimalLongitude", "decimalLatitude"),
        ("decimallongitude", "decimallatitude"),
        ("lon1", "lat1"),
        ("interpolated_lon", "lat"),
        ("interpolatedLon", "lat"),
        ("lon_relative", "lat"),
        ("longitude", "latitude_along_track"),
        ("latLongLon", "latLongLat"),
        ("pickupLng", "pickupLat"),
        ("INTPTLON", "INTPTLAT"),
        ("longitud", "latitud"),
        ("london_population_lon", "london_population_lat"),
    ],
)
def test_longitude_first(names):
    table, k = pd.DataFrame([[10.75, 59.91], [18.07, 59.33]], columns=names), kc.Linear().on_sphere()
    with pytest.raises(ValueError, match="latitude first"):
        k.distance(table)
    assert k.distance(table.iloc[:, ::-1])[0, 1] == pytest.approx(417, abs=1)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table, dict])
@pytest.mark.parametrize("estimator", [SVC, SVR, KernelRidge, KernelPCA, GramTransformer])
def test_estimators_read_tables_alike(estimator, form):
    rng = np.random.default_rng(0)
    cities, days = rng.choice(["Oslo", "Malmö", None], 40).tolist(), rng.integers(1, 29, 40).tolist()
    clean = {"city": cities, "day": [dt.date(2020, 2, day) for day in days]}
    spellings = {"Oslo": " Oslo", "Malmö": DECOMPOSED, None: ""}
    messy = {"city": [spellings[city] for city in cities], "day": [f"2020-02-{day:02}" for day in days]}
    new = {"day": [f"2020/2/{day}" for day in days], "city": [(city or " ").upper() for city in cities]}
    y, method = (np.array(days) > 14).astype(int), "predict" if hasattr(estimator, "predict") else "transform"
    expected = getattr(estimator(kernel=kc.Gower()).fit(clean, y), method)(clean)
    model = pickle.loads(pickle.dumps(estimator(kernel=kc.Gower()).fit(form(messy), y)))
    assert_array_equal(getattr(model, method)(form(new)), expected)
