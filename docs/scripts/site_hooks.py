"""MkDocs hooks: they bring the pages and examples outside docs/ into the site, and complete and check the reference."""

import inspect
import json
import logging
import re
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

import kcore

ROOT = Path(__file__).parents[2]


def on_files(files: Files, config: MkDocsConfig) -> None:
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    for path in [ROOT / "LICENSE", ROOT / "CHANGELOG.md", *ROOT.glob("examples/*.py")]:
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))


def on_page_markdown(markdown: str, **_: object) -> str:
    return markdown.replace("](../examples/", "](examples/").replace("](../CHANGELOG", "](CHANGELOG")


def on_page_content(html: str, page: Page, **_: object) -> None:
    """Warn of a public name that has no entry, as happens when it has no docstring. A warning fails the build."""
    if page.file.src_uri != "api.md":
        return
    _, *pieces = re.split(r'<h\d id="(kcore[\w.]*)"', html)
    entries = dict(zip(pieces[::2], pieces[1::2], strict=True))
    # A test keeps this list of the public names complete.
    for name in json.loads((ROOT / "tests/frozen/signatures.json").read_text()):
        owner, _, member = name.rpartition(".")
        # A field has no entry of its own: its class describes it.
        is_described_field = member in fields_of(owner) and f"<code>{member}</code>" in entries.get(owner, "")
        if name not in entries and not is_described_field:
            logging.getLogger("mkdocs.hooks").warning("%s is missing from the API reference", name)


def fields_of(name: str) -> set[str]:
    """The fields of a public dataclass, or the members of an enum."""
    cls = getattr(kcore, name.removeprefix("kcore."), None)
    return {*getattr(cls, "__dataclass_fields__", ()), *getattr(cls, "__members__", ())}


class KernelSignatures(griffe.Extension):
    """A kernel has no __init__ in its source: its signature is made from its declared parameters at import."""

    def on_class_members(self, *, cls: griffe.Class, **_: object) -> None:
        signature = getattr(getattr(kcore, cls.name, None), "__signature__", None)
        if signature is not None:
            parameters = griffe.Parameters(griffe.Parameter("self"), *map(described, signature.parameters.values()))
            cls.set_member("__init__", griffe.Function("__init__", parameters=parameters))


def described(parameter: inspect.Parameter) -> griffe.Parameter:
    default = None if parameter.default is parameter.empty else repr(parameter.default)
    return griffe.Parameter(parameter.name, kind=griffe.ParameterKind[parameter.kind.name.lower()], default=default)
