"""What the names of a table's columns say about the way that it was saved and read."""

from collections.abc import Hashable, Sequence, Set
from itertools import pairwise

#: The columns in which Arrow and Parquet keep a pandas index that has no name.
STORED_INDEX = frozenset(f"__index_level_{level}__" for level in range(8))
#: What pandas and other readers call a CSV file's first column if it has no name, as with a saved index.
UNNAMED = frozenset({"Unnamed: 0", ""})

SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "vertical bars", ",": "commas", " ": "spaces"}


def separator_in(labels: Sequence[Hashable] | None) -> str | None:
    """The separator in the name of a table's only column, if there is one."""
    if labels is None or len(labels) != 1 or not isinstance(name := labels[0], str):
        return None
    return max((each for each in ";\t|," if each in name), key=name.count, default=None)


def advice_on_labels(labels: Sequence[Hashable] | None) -> str:
    """Sentences to append to a message if the table's only label is a whole header, and otherwise ""."""
    separator = separator_in(labels)
    return "" if separator is None else advice_on_separator(separator)


def advice_on_separator(separator: str) -> str:
    return (
        f" The table seems to be a file whose fields are separated by {SEPARATORS[separator]}, but wasn't split there. "
        f"Read it with sep={separator!r} (pandas) or separator={separator!r} (polars)."
    )


def _separator_across(labels: Sequence[Hashable]) -> str | None:
    """The separator in a header that was cut only at the commas inside its names, as in "id;weight, kg;sex"."""
    for separator in ";\t":
        cuts = pairwise(map(str, labels))
        is_one_line = all(right[:1] == " " or (separator in left and separator in right) for left, right in cuts)
        if is_one_line and any(separator in str(label) for label in labels):
            return separator
    return None


def warnings_about(
    name: str, labels: Sequence[Hashable], meant: Set[Hashable] = frozenset(), is_selection: bool = False
) -> list[str]:
    """What to say about columns that are used as features, although they hardly look it, unless they are `meant`."""
    # Decimal commas make pandas split such a file's rows but not its header, and the last piece may be a number.
    if not (meant or is_selection) and (separator := _separator_across(labels)):
        return [f"{name} has only the columns {labels}.{advice_on_separator(separator)}"]
    return [
        f"{name}'s column {label!r} looks like a saved index, but is used as a feature. Drop it, or read the file "
        "with index_col=0 (pandas). To keep it without this warning, rename it."
        for label in sorted(UNNAMED.intersection(labels) - meant)
    ]
