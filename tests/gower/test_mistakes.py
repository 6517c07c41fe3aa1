"""Categories that are probably mistakes draw one warning, and clean tables none."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import kcore as kc
from kcore.sklearn import GramTransformer, KernelRidge
from tests.support.shared import load_data

FORMS = [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda table: pd.DataFrame(table).to_dict("records")]
JOBS = ["farm", "shop", "farm", "mill worker"]


def the_warning(call, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call(*arguments)
    (only,) = caught
    assert only.category is UserWarning
    assert "column 'c'" in str(only.message)
    return str(only.message), result


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["mill  worker"] * 2, ["'mill  worker' at row 0", "level 'mill worker' only in spaces", "2 of 2"]),
        (["shop."], ["'shop.'", "punctuation"]),
        (["mill_worker"], ["level 'mill worker'"]),
        (["shop", "?"], ["'?' at row 1", "missing"]),
        ([1, 2], ["a number, unlike the fitted levels"]),
        (["F", "S"] * 5, ["'F' at row 0", "10 of 10"]),
    ],
)
def test_new_cells_that_match_no_level(cells, words, form):
    k = kc.Gower().fit(form({"c": JOBS}))
    for kernel in (k, k.normalized()):
        message, K = the_warning(kernel, form({"c": cells}), form({"c": ["farm"]}))
        assert all(word in message for word in words), message
        assert not K.any()


def test_new_cells_in_ordered_and_boolean_columns():
    k = kc.Gower().fit({"c": pd.Series(pd.Categorical(["S", "M"], ["S", "M"], True))})
    assert "punctuation" in the_warning(k, {"c": ["S."]})[0]
    assert "only in type" in the_warning(kc.Gower().fit({"c": [True, False]}), {"c": ["True"]})[0]


def test_a_mark_of_a_gap_among_ordered_levels():
    column = pd.Series(pd.Categorical(["S", "?"], ["S", "M", "?"], True))
    assert "mark of a gap" in the_warning(kc.Gower().fit, {"c": column})[0]


def test_codes_that_went_through_floats():
    k = kc.Gower({"c": "nominal"}).fit({"c": ["1", "2"]})
    assert "'2.0' at row 0" in the_warning(k, {"c": ["2.0"]})[0]


def test_among_names_near_matches_are_no_mistake():
    k = kc.Gower({"c": "nominal"}).fit({"c": [f"Town {n}" for n in range(30)]})
    assert k({"c": ["Town 1.", *(f"Village {n}" for n in range(30))]}).shape == (31, 31)


def test_estimators_warn_once():
    messy, y = {"c": [*JOBS, "?"]}, [1, 2, 3, 4, 5]
    _, model = the_warning(KernelRidge(kc.Gower()).fit, messy, y)
    the_warning(model.predict, {"c": ["farm."]})
    _, transformer = the_warning(GramTransformer(kc.Gower().normalized()).fit, messy)
    the_warning(transformer.transform, {"c": ["farm."]})


def test_a_few_new_categories_are_no_mistake():
    k = kc.Gower().fit({"c": JOBS})
    for cells in (["bank"], ["bank", "mine"], ["bank"] * 50, [*JOBS * 9, "bank", "mine", "yard"], [None]):
        assert k({"c": cells}, {"c": JOBS}).shape == (len(cells), 4)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["a b", "shop", "a  b"], ["both 'a b' and 'a  b' at row 2", "spaces"]),
        (["male", "Male", "female"], ["letter case"]),
        (["farm", "shop", " ?", " ?"], ["' ?' at row 2", "None", "na_values"]),
        (["farm", "N/A", "Farm"], ["'N/A'", "It also has both"]),
        (["01-06-2021", "02-06-2021", "01-06-2021"], ["'01-06-2021' at row 0", "categories", "to_datetime"]),
        (["2021-06-01", "2021-06-02", "never", "never"], ["dates"]),
        (["01.06.21", "Tue, 01 Jun 2021 10:00:00 GMT", "2021-06-01 10:00:00 CEST"], ["dates"]),
        (["1/6/2021", "13/6/2021"], ["dates"]),
        (["1 Jun 2021", "June 2, 2021", "03-Jun-21"], ["dates"]),
        (["AB 10", "3101", "2204", "CD 7", "9999"], ["'AB 10' at row 0", "'nominal'"]),
    ],
)
def test_mistakes_in_the_training_table(cells, words, form):
    for kernel in (kc.Gower(), kc.Gower().normalized()):
        message, K = the_warning(kernel, form({"c": cells}))
        assert all(word in message for word in words), message
        assert_array_equal(K, np.equal.outer(*[np.array(cells, object)] * 2))


def test_one_value_as_number_and_text():
    assert "both 7 and '7'" in the_warning(kc.Gower({"c": "nominal"}), {"c": [7, "7", 8]})[0]
    assert "both '7' and 7.0" in the_warning(kc.Gower({"c": "nominal"}), {"c": ["7", 7.0]})[0]


def test_a_type_settles_dates_and_codes():
    for cells in (["2021-06-01", "2021-06-02"], ["AB 10", "3101", "2204"]):
        assert_array_equal(kc.Gower({"c": "nominal"})({"c": cells}), np.eye(len(cells)))


@pytest.mark.parametrize("marker", ["?", "NA", " n/a"])
def test_numbers_with_only_gap_markers_are_an_error(marker):
    with pytest.raises(ValueError, match=r"column 'c' has .* at row 1, and seems to hold numbers as text"):
        kc.Gower()({"c": ["3101", marker, "2204"]})


CLEAN = [
    ["EU", "NA", "AS"],
    ["NA", "EMEA", "APAC"],
    ["+", "-"],
    ["None", "Some", "unknown"],
    ["Na", "K", "Cl"],
    ["A", "A-", "A+", "B"],
    ["C", "C++", "C#"],
    ["v1.2.10", "1.2.11", "1.3.0"],
    ["08", "8", "V10", "V11", "E800"],
    ["May", "June"],
    ["2019-20", "2020-21"],
]


@pytest.mark.parametrize("cells", CLEAN, ids=str)
def test_clean_columns_are_silent(cells):
    assert_array_equal(kc.Gower()({"c": cells}), np.eye(len(cells)))


@pytest.mark.parametrize("name", ["adult", "survey", "housevotes84", "pbc", "flower"])
def test_real_tables_are_silent(name):
    table = load_data(name)
    half = len(table) // 2
    k = kc.Gower().fit(table[:half])
    assert k.diag(table[half:]).max() == pytest.approx(1)
    assert k(table[-1:], table[:9]).shape == (1, 9)


def test_distance_is_zero_between_copies_of_a_row_with_gaps():
    table = {"a": [1, 1, 5, 9], "b": [None, None, "u", "v"]}
    assert kc.Gower().distance(table)[0, 1] == 0
    assert kc.Gower().dissimilarity(table)[0, 1] == 0.25
    assert "For clustering and neighbours, use `distance`" in kc.Gower.dissimilarity.__doc__
