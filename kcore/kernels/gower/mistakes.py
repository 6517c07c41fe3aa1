"""Find categories that are probably mistakes. They are still used as they are, with one warning per column."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from kcore._prepare import cells
from kcore._prepare.headers import SEPARATORS, advice_on_separator
from kcore._prepare.text import number_in
from kcore._prepare.typed import TypedColumn
from kcore.kernels.gower.scales import Scale

# A nominal column looks like an id if it has at least this many values, of which this fraction or more are distinct.
_ID_COUNT, _ID_FRACTION = 20, 0.9
# With fewer cells than this, a high fraction of new categories is no evidence of a mistake.
_MANY_CELLS = 10

# "None", "unknown" and "missing" are not here, since they are often real answers. "Nan" and "Na" are names.
_MISSING_WORDS = {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n"}
_MISSING_MARKERS = _MISSING_WORDS | {"?", "??", "???", ".", "-", "--", "\u2013", "\u2014"}
_NAMES = {"Nan", "Na", "Nat"}
_REGIONS = {"EU", "EMEA", "APAC", "LATAM"}
#: A name with one of these words is a phrase, and no list of names.
_LINKS = {"of", "and", "or", "the", "in", "at", "on", "for", "to", "per"}

_MONTH, _DAY = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?", r"[0-3]?\d"
_CLOCK, _YEAR = r"[0-2]?\d:[0-5]\d(:[\d.]+)? ?([a-z]{1,4}|[+-][\d:]+)?", r"(1[5-9]|2[0-2])\d\d"
_DATE = re.compile(
    rf"([a-z]{{3,9}},? )?({_YEAR}[-/.][01]?\d[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.]{_YEAR}|{_DAY}/{_DAY}/\d\d"
    rf"|[0-3]\d[-.][0-3]\d[-.]\d\d|{_YEAR}-(0[1-9]|1[0-2])"
    rf"|({_DAY}[ -]?)?{_MONTH}[ -]?({_DAY},? )?({_YEAR}|(?<=-)\d\d))([t,]? ?{_CLOCK})?|{_CLOCK}",
    re.IGNORECASE,
)
_YEAR_SPAN = re.compile(r"(\d{4})[-/](\d\d)")

#: The cleaned values that occur in a column, each with the code of a cell that holds it.
Values = Sequence[tuple[int, Any]]


def is_missing_marker(value: Any) -> bool:
    return isinstance(value, str) and value.lower() in _MISSING_MARKERS and value not in _NAMES


def spells_number(text: str) -> bool:
    return number_in(text.replace(",", "").strip("%$€£ ")) is not None


def is_mostly(column: TypedColumn, codes: list[int], n_values: int) -> bool:
    """Return whether these cells make up at least half of a column's distinct values, or of its rows."""
    return bool(codes) and (2 * len(codes) >= n_values or 2 * column.counts[codes].sum() >= column.counts.sum())


def has_blank(column: TypedColumn) -> bool:
    return any(isinstance(cell, str) and not cell.strip() for cell in column.distinct)


def are_year_spans(texts: Iterable[str]) -> bool:
    """Whether those that look like months are seasons or periods, such as "2010-11" and "2011-15"."""
    spans = [found for text in texts if (found := _YEAR_SPAN.fullmatch(text))]
    lengths = {(int(span[2]) - int(span[1])) % 100 for span in spans}
    are_short = bool(lengths) and min(lengths) > 0 and max(lengths) <= 10
    return are_short and (len(lengths) == 1 or any(int(span[2]) > 12 for span in spans))


def check_separator(label: Hashable, column: TypedColumn, warn: Callable[[str], None]) -> None:
    """Refuse a table's only column if its name and its cells are whole lines of a file. Without a name, only warn."""
    lines = [cell for cell in column.distinct[:200] if isinstance(cell, str)] if column.unit is None else []
    if not lines:
        return
    for separator in SEPARATORS:
        counts = {len(line.split(None if separator == " " else separator)) for line in lines}
        found = f"{column.subject} has {column.shown(0)}.{advice_on_separator(separator)}"
        remedy = "If it is one column indeed, give its type as 'nominal'."
        if not isinstance(label, str):
            if separator in ";\t|" and len(counts) == 1 and min(counts) > 2:
                warn(f"{found} {remedy}")
        elif _is_header(label, separator, lines, counts):
            raise ValueError(f"{found} {remedy}")


def _is_header(label: str, separator: str, lines: list[str], counts: set[int]) -> bool:
    """Whether the label names the fields of these lines, which have these numbers of fields."""
    if separator == " ":  # names and cells have spaces too, so one of the fields must hold numbers
        names = label.lower().split()
        if len(names) < 3 or counts != {len(names)} or _LINKS.intersection(names):
            return False
        return any(all(map(spells_number, field)) for field in zip(*map(str.split, lines), strict=True))
    is_phrase = ", " in label and label.count(",") == 1
    return separator in label and max(counts) > 1 and not (separator == "," and is_phrase)


def in_fitted_column(column: TypedColumn, fitted: dict[str, Any], is_typed: bool) -> str:
    """The warning for a column of the training table, or an empty string."""
    if fitted["type"] == "nominal":
        return _in_nominal_column(column, list(column.categories()), fitted["counts"], is_typed)
    if fitted["type"] != "ordinal" or column.levels is None:
        return ""
    values = list(column.categories())
    return _joined(column, _missing_marker(column, values, [value for _, value in values]), _twins(column, values))


def _in_nominal_column(column: TypedColumn, values: Values, counts: np.ndarray, is_typed: bool) -> str:
    texts = [(code, value) for code, value in values if isinstance(value, str) and not is_missing_marker(value)]
    keep = "or give its type as 'nominal' to keep it without this warning."
    tried = texts[:: 1 + len(texts) // 200]
    dates = [code for code, text in tried if _DATE.fullmatch(text)]
    if len(counts) == 1 and has_blank(column):
        return (
            f"{column.subject} has only {column.shown(values[0][0])} and blank text, which counts as missing, so all "
            'rows are alike in it. If a blank means "no", replace it with a word; otherwise replace it with None.'
        )
    if not is_typed and 2 * len(dates) > len(tried) and not are_year_spans(text for _, text in texts):
        return (
            f"{column.subject} has dates or times as text, such as {column.shown(dates[0])}. They count as categories, "
            "so consecutive days differ as much as any others. Only plain text whose cells all start with the year is "
            f"read as dates. Parse them, as pandas.to_datetime does, {keep}"
        )
    if _is_like_id(counts):
        found = f"{column.subject} has {len(counts)} distinct values in {counts.sum()}, like an id or free text"
        return "" if is_typed else f"{found}, so it hardly ever matches. Drop it, {keep}"
    # A missing-value marker among numbers is an error unless a type is given, so a user who gave one knows of it.
    marker = _missing_marker(column, values, [text for _, text in texts]) if texts or not is_typed else ""
    findings = [marker, _twins(column, values)]
    spelled = [code for code, text in texts if spells_number(text)]
    if not is_typed and len(spelled) < len(texts) and is_mostly(column, spelled, len(values)):
        stray = next(code for code, text in texts if not spells_number(text))
        findings.append(
            f"mostly numbers as text, but also {column.shown(stray)}, so all count as categories. "
            f"Correct such cells and convert the column to numbers, {keep}"
        )
    return _joined(column, *findings)


def in_new_column(column: TypedColumn, scale: Scale) -> str:
    """The warning for values that match none of the fitted levels, or an empty string."""
    # `unseen` decides, since a value may equal a level as it was given, and no longer once it is cleaned.
    values = column.categories()
    new = [(code, value) for code, value in values if cells.label(value) in scale.unseen and not cells.as_span(value)]
    if not new:
        return ""
    marker = _missing_marker(column, new, scale.fitted["levels"])
    new = [(code, value) for code, value in new if not is_missing_marker(value)]
    return _joined(column, marker, _cause_of_no_match(column, new, scale.fitted))


def _is_like_id(counts: np.ndarray) -> bool:
    return bool(counts.sum() >= _ID_COUNT and len(counts) >= _ID_FRACTION * counts.sum())


def _joined(column: TypedColumn, *findings: str) -> str:
    return f"{column.subject} has {' It also has '.join(filter(None, findings))}" if any(findings) else ""


def _missing_marker(column: TypedColumn, values: Values, levels: list[Any]) -> str:
    markers = [(code, value) for code, value in values if is_missing_marker(value)]
    if not markers:
        return ""
    others = {level.strip() for level in levels if isinstance(level, str) and not is_missing_marker(level)}
    # Beside "+", "-" is a sign; and beside "EU" and "AS", "NA" is a place.
    are_codes = len(others) >= 2 and all(len(level) == 2 and level.isupper() for level in others)
    are_codes |= not _REGIONS.isdisjoint(others)
    meant = ({"-", "--"} if "+" in others else set()) | ({"NA"} if are_codes else set())
    for code, marker in markers:
        if marker not in meant:
            return (
                f"{column.shown(code)}, which looks like the mark of a gap (a missing value) but counts as a category. "
                "To make such cells missing, replace them with None, or list them in na_values (pandas) or "
                "null_values (polars) as you read the file."
            )
    return ""


def _twins(column: TypedColumn, values: Values) -> str:
    spellings = _Spellings()
    for code, value in values:
        if not is_missing_marker(value) and (twin := spellings.twin_of(value)) is not None:
            difference, remedy = _difference(twin, value)
            return (
                f"both {twin!r} and {column.shown(code)}, which differ only in {difference} but count as two "
                f"categories. {remedy}."
            )
        spellings.add(value)
    return ""


def _cause_of_no_match(column: TypedColumn, new: Values, fitted: dict[str, Any]) -> str:
    """The likeliest reason why values match no fitted level. A few new categories need none."""
    levels, counts, spellings = fitted["levels"], fitted["counts"], _Spellings()
    exact = [code for code, _ in new if not isinstance(column.distinct[code], cells.OneOf)]
    n_cells = column.counts[exact].sum()
    tally = f"Cells that match no fitted level: {n_cells} of {column.counts.sum()}."
    if new and not _is_like_id(counts):  # among so many, some look alike by chance
        for level in levels:
            spellings.add(level)
    for code, value in new:
        if (twin := spellings.twin_of(value)) is not None:
            difference, remedy = _difference(twin, value)
            return (
                f"{column.shown(code)}, which differs from the fitted level {twin!r} only in {difference}, and so does "
                f"not match it. {tally} {remedy} in both tables."
            )
    dates = [(code, value) for code, value in new if _layout_of_date(value)]
    layouts = set(map(_layout_of_date, levels[:: 1 + len(levels) // 200])) - {""} if dates else set()
    for code, value in dates:
        if layouts and _layout_of_date(value) not in layouts:
            return (
                f"{column.shown(code)}, a date that is written unlike the fitted levels, which are dates as text. "
                f"{tally} Parse the dates in both tables, as pandas.to_datetime does."
            )
    kinds = set(map(_kind, levels))
    for code, value in new:
        if _kind(value) not in kinds:
            return (
                f"{column.shown(code)}, which is {_kind(value)}, unlike the fitted levels. "
                f"{tally} Give the column one type in both tables."
            )
    # Where many levels were seen only once, many new ones are to be expected.
    has_rare_levels = counts.sum() >= _ID_COUNT and 4 * (counts == 1).sum() > counts.sum()
    is_most = column.counts.sum() >= _MANY_CELLS and 2 * n_cells > column.counts.sum()
    if is_most and len(exact) >= max(2, len(levels) / 2) and not has_rare_levels:
        return (
            f"{column.shown(exact[0])}, which is not among the fitted levels. {tally} "
            "Check that both tables spell or code the column alike, or fit on rows that have these levels."
        )
    return ""


class _Spellings:
    """A set of values that can be searched for one that differs from a given value only in how it is written."""

    def __init__(self) -> None:
        self.seen: dict[tuple[str, Any], Any] = {}

    def add(self, value: Any) -> None:
        for key in _keys(value):
            self.seen.setdefault(key, value)

    def twin_of(self, value: Any) -> Any:
        # Two texts that spell one number, such as "08" and "8", may be different codes.
        wanted = [({"number": "numeral", "numeral": "number"}.get(kind, kind), key) for kind, key in _keys(value)]
        twins = [self.seen[key] for key in wanted if key in self.seen]
        return next((twin for twin in twins if cells.label(twin) != cells.label(value)), None)


def _keys(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, bool | np.bool_):
        return [("text", str(value).lower())]
    if cells.is_number(value):
        return [("number", cells.label(value))]
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    if not isinstance(text, str):
        return []
    number = number_in(text)
    return [("text", _canonical_text(text))] + ([] if number is None else [("numeral", number)])


@lru_cache(maxsize=8192)  # each query with a new category normalises all the fitted levels
def _canonical_text(text: str) -> str:
    """Remove letter case, surrounding quotes and a final full stop, and put one space between words."""
    text = unicodedata.normalize("NFKC", text).casefold().strip().strip("'\"\ufeff\u200b").removesuffix(".")
    text = text.removesuffix(".0") if text[:-2].isdigit() else text  # an integer that was stored as a float
    return " ".join(re.sub(r"(?<=[^\W\d])[-_](?=[^\W\d])", " ", text).split())


def _layout_of_date(value: Any) -> str:
    """How a date is written, as "0/0/0000" for "15/1/2020", or "" for anything else."""
    if not (isinstance(value, str) and _DATE.fullmatch(value)):
        return ""
    return re.sub("[A-Za-z]+", "a", re.sub(r"\d+", lambda digits: "0000" if len(digits[0]) == 4 else "0", value))


def _kind(value: Any) -> str:
    if isinstance(value, str):
        return "text"
    return "a number" if cells.is_number(value) else "neither text nor a number"


def _difference(a: Any, b: Any) -> tuple[str, str]:
    """What two spellings of one value differ in, and the remedy."""
    if not (isinstance(a, str) and isinstance(b, str)):
        return "type", "Convert the column to one type"
    if a.split() == b.split():
        return "spaces", "Spell them alike"
    if a.casefold() == b.casefold():
        return "letter case", "Use one case"
    return "spelling (spaces, letter case or punctuation)", "Spell them alike"
