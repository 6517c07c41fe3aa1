"""Write docs/api.md from the docstrings. Run: python docs/scripts/api.py

Annotations and whatever other libraries supply are left out, since their text changes with those libraries' versions.
"""

import enum
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import kcore
import kcore.dask
import kcore.plot
import kcore.sklearn
import kcore.torch

PAGE = Path(__file__).parents[1] / "api.md"
HEADER = """# API reference

Built from the docstrings by [scripts/api.py](scripts/api.py): edit those, and run `make docs`.
The examples assume `import numpy as np`, and the public names that they use."""


class Entry(NamedTuple):
    name: str
    value: Any
    is_member: bool = False

    @property
    def heading(self) -> str:
        # Anchors ignore case, and so can't tell Nystrom from nystrom by name alone.
        return f"class `{self.name}`" if inspect.isclass(self.value) else f"`{self.name}`"

    @property
    def docstring(self) -> str:
        # Not inspect.getdoc, which would take a base's docstring for a missing one.
        text = inspect.cleandoc(self.value.__doc__ or "")
        is_made_by_dataclass = inspect.isclass(self.value) and text.startswith(f"{self.value.__name__}(")
        return "" if is_made_by_dataclass else text


def public_names(module: ModuleType) -> Iterator[Entry]:
    for name in sorted(module.__all__, key=str.lower):
        if not inspect.ismodule(value := getattr(module, name)):
            yield Entry(f"{module.__name__}.{name}", value)


def members(entry: Entry) -> Iterator[Entry]:
    """A class's methods and properties, less those that it shares with Kernel or gets from another library."""
    if not inspect.isclass(entry.value):
        return
    shared = dir(kcore.Kernel) if kcore.Kernel in entry.value.__mro__[1:] else []
    for name in dir(entry.value):
        if name in shared or (name.startswith("_") and name != "__call__"):
            continue
        value = inspect.getattr_static(entry.value, name)
        function = value.fget if isinstance(value, property) else value
        if inspect.isfunction(function) and function.__module__.startswith("kcore"):
            yield Entry(f"{entry.name}.{name}", value, is_member=True)


def section_of(entry: Entry) -> str:
    module = entry.name.rpartition(".")[0]
    if module != "kcore":
        return module
    if entry.value in (kcore.Kernel, kcore.Reference):
        return "What every kernel has"
    if inspect.isfunction(entry.value):
        return "Functions"
    is_kernel = inspect.isclass(entry.value) and issubclass(entry.value, kcore.Kernel)
    return "Kernels" if is_kernel else "Results and cells"


def sections() -> dict[str, list[Entry]]:
    found: dict[str, list[Entry]] = {"What every kernel has": [], "Kernels": [], "Functions": []}
    for module in (kcore, kcore.pairwise, kcore.sklearn, kcore.plot, kcore.dask, kcore.torch):
        for entry in public_names(module):
            found.setdefault(section_of(entry), []).extend([entry, *members(entry)])
    return found


def call_of(entry: Entry) -> str | None:
    """How the entry is called, or None for constants, properties, the base class and results with private fields."""
    if not callable(entry.value) or entry.value is kcore.Kernel or isinstance(entry.value, enum.EnumType):
        return None
    parameters = list(inspect.signature(entry.value).parameters.values())[entry.is_member :]
    if any(parameter.name.startswith("_") for parameter in parameters):
        return None
    bare = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
    return f"{entry.name.rpartition('.')[2]}{bare}"


def prose(text: str) -> str:
    """One line, with the code spans kept and the rest escaped, since formulas are full of Markdown's marks."""
    pieces = re.split(r"(`[^`]+`)", " ".join(text.replace("``", "`").split()))
    marks = r"([*\\]|<(?=[A-Za-z/])|(?<![A-Za-z0-9])_|\](?=\())"
    return "".join(piece if piece.startswith("`") else re.sub(marks, r"\\\1", piece) for piece in pieces)


def paragraphs(text: str) -> Iterator[str]:
    for block in re.split(r"\n{2,}", text.strip("\n")):
        if block.startswith(">>>"):
            yield f"```pycon\n{block}\n```"
        elif block.startswith(" "):
            yield f"```text\n{textwrap.dedent(block)}\n```"
        elif block.startswith("- "):
            yield "\n".join(prose(item) for item in re.split(r"\n(?=- )", block))
        elif block:
            yield prose(block)


def field(text: str) -> str:
    """One item of a numpydoc list: a line of 'name : type', and its indented description."""
    head, _, description = text.partition("\n")
    name, _, kind = head.partition(" : ")
    is_names = re.fullmatch(r"[\w*.]+(, \w+)*", name)  # a result has only a type, which may be a phrase
    label = (f"`{name}`" if is_names else prose(name)) + (f" ({prose(kind)})" if kind else "")
    return f"- {label}: {prose(description)}" if description.strip() else f"- {label}"


def markdown(docstring: str) -> Iterator[str]:
    """The blocks of a docstring in numpydoc's form."""
    opening, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.M)
    yield from paragraphs(opening)
    for title, text in zip(rest[::2], rest[1::2], strict=True):
        if title == "Examples":
            yield from paragraphs(text)
        elif title in ("Notes", "References"):
            yield from (f"**{title}**", *paragraphs(text))
        else:
            yield from (f"**{title}**", "\n".join(map(field, re.split(r"\n+(?=\S)", text.strip()))))


def link(text: str, heading: str) -> str:
    return f"[{text}](#{re.sub(r'[^a-z0-9_ -]', '', heading.lower()).replace(' ', '-')})"


def describe(entry: Entry) -> Iterator[str]:
    yield f"{'####' if entry.is_member else '###'} {entry.heading}"
    if call := call_of(entry):
        yield f"`{call}`"
    yield from markdown(entry.docstring)
    if isinstance(entry.value, enum.EnumType):
        yield "\n".join(f"- `{each.name}`, equal to `{each.value!r}`" for each in entry.value)


def page() -> str:
    index, blocks = ["| Section | Names |", "| --- | --- |"], []
    for title, entries in sections().items():
        listed = [entry for entry in entries if not entry.is_member or entry.name.startswith("kcore.Kernel.")]
        names = (link(f"`{entry.name.rpartition('.')[2]}`", entry.heading) for entry in listed)
        index.append(f"| {link(title, title)} | {', '.join(names)} |")
        blocks += [f"## {title}", *(block for entry in entries for block in describe(entry))]
    return "\n\n".join([HEADER, "\n".join(index), *blocks]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
