"""Loaders for the reference values and data sets kept beside the repository."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

SHARED = Path(__file__).resolve().parents[2].parent / "shared"


def load_reference(name: str) -> list[dict]:
    """The cases of one file of reference values, named without its extension."""
    return json.loads(find("reference", f"{name}.json").read_text(encoding="utf-8"))


def load_data(name: str) -> pd.DataFrame:
    """One data set, named without its extension."""
    path = find("data", f"{name}.csv", f"{name}.csv.gz")
    # Only an empty field is missing: "None" is a real answer in one of the sets.
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def find(folder: str, *names: str) -> Path:
    directory = SHARED / folder
    if not directory.is_dir():
        # A plain clone has no data, but in CI a skip would hide that these tests never ran.
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{directory} is absent")
    for name in names:
        if (directory / name).exists():
            return directory / name
    raise FileNotFoundError(f"{directory} has none of {names}")
