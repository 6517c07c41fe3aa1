"""Times are the same instants, and bins the same levels, whichever library holds them."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import kcore as kc

# Summer time ends between the first two, so that Berlin's clocks show 02:30 twice.
FRAME = pd.DataFrame(
    {"t": pd.date_range("2021-10-31 00:30", periods=3, freq="h", tz="UTC").tz_convert("Europe/Berlin")}
)
TIMES = [stamp.tz_convert("UTC").to_pydatetime().astimezone(ZoneInfo("Europe/Berlin")) for stamp in FRAME.t]
LIBRARIES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "Arrow": pa.table,
    "batch": pa.RecordBatch.from_pandas,
    "pandas on Arrow": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "records": lambda frame: frame.to_dict("records"),
}
BERLIN = {name: convert(FRAME) for name, convert in LIBRARIES.items()} | {"list": {"t": TIMES}}


@pytest.mark.parametrize("table", BERLIN.values(), ids=BERLIN)
def test_the_hour_that_comes_twice(table):
    assert_array_equal(kc.Gower()(table)[0], [1, 0.5, 0])
    assert_array_equal(kc.Gower({"t": "nominal"})(table), np.eye(3))
    for kind in ("numeric", "ordinal"):
        assert_array_equal(kc.Gower({"t": kind}).fit(FRAME)(table, FRAME)[1], [0.5, 1, 0.5])


def test_imprecise_cells_in_that_hour():
    k, (first, second, third) = kc.Gower().fit(FRAME), TIMES
    cells = [kc.Between(first, third), kc.Between(second, third), kc.OneOf(first, second), kc.OneOf(first), None]
    assert_array_equal(k({"t": cells}, {"t": [first]})[:, 0], [0.5, 0.25, 0.75, 1, 0.5])


@pytest.mark.parametrize("library", LIBRARIES)
def test_nanoseconds_and_gaps(library):
    times = pd.Timestamp("2021-06-01", tz="Asia/Tokyo").as_unit("ns") + pd.to_timedelta([0, 1, 4, None], "ns")
    assert_array_equal(
        kc.Gower(missing="skip").fit(table := LIBRARIES[library](pd.DataFrame({"t": times})))(table[:3])[0],
        [1, 0.75, 0],
    )


@pytest.mark.parametrize("library", ["Arrow", "batch", "pandas on Arrow"])
def test_bins_and_periods_through_arrow(library):
    frame = pd.DataFrame(
        {"bin": pd.cut([0.5, 1.5, 4.5], range(6)), "month": pd.period_range("2020", periods=3, freq="M")}
    )
    table = LIBRARIES[library](frame)
    assert_array_equal(kc.Gower().on(["bin"])(table)[0], [1, 0.75, 0])
    assert_array_equal(kc.Gower().fit(frame)(table, frame), kc.Gower()(frame))


def test_bins_without_their_type_are_refused_by_name():
    ends = pa.array([{"left": 0, "right": 1}, {"left": 1, "right": 2}])
    with pytest.raises(TypeError, match=r"column 'bin'.*one value"):
        kc.Gower()(pa.table({"bin": pa.DictionaryArray.from_arrays([0, 1], ends, ordered=True)}))
