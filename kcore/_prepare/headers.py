"""What the names of a table's columns say about the way that it was saved and read."""

from collections.abc import Hashable, Iterable, Sequence, Set

#: The columns in which Arrow and Parquet keep a pandas index that has no name.
STORED_INDEX = frozenset(f"__index_level_{level}__" for level in range(8))
#: What pandas and other readers call a CSV file's first column if it has no name, as with a saved index.
UNNAMED = frozenset({"Unnamed: 0", ""})

SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "vertical bars", ",": "commas", " ": "spaces"}


def separator_in(labels: Sequence[Hashable] | None, candidates: Iterable[str] = ";\t|,") -> str | None:
    """The separator in the name of a table's only column, if there is one."""
    if labels is None or len(labels) != 1 or not isinstance(name := labels[0], str):
        return None
    return max((each for each in candidates if each in name), key=name.count, default=None)


def advice_on_separator(separator: str | None) -> str:
    """Sentences to append to a message, or "" if there is no separator."""
    if separator is None:
        return ""
    return (
        f" The table seems to be a file whose fields are separated by {SEPARATORS[separator]}, read as one column. "
        f"Read it with sep={separator!r} (pandas) or separator={separator!r} (polars)."
    )


def warnings_about(name: str, labels: Sequence[Hashable], meant: Set[Hashable] = frozenset()) -> list[str]:
    """What to say about columns that are used as features, although they hardly look it, unless they are `meant`."""
    # Decimal commas make pandas split such a file's rows but not its header, and the last piece may be a number.
    if (separator := separator_in(labels, ";\t")) and not meant:
        return [f"{name} has only the column {labels}.{advice_on_separator(separator)}"]
    return [
        f"{name}'s column {label!r} looks like a saved index, but is used as a feature. Drop it, or read the file "
        "with index_col=0 (pandas). To keep it without this warning, rename it."
        for label in sorted(UNNAMED.intersection(labels) - meant)
    ]
