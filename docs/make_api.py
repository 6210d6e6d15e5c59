"""Write docs/api.md from the docstrings: `python docs/make_api.py`."""

import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_gae._internal.atomic import replacing
from keras_gae.models.options import Options

PAGE = Path(__file__).with_name("api.md")
MODULES = (
    "keras_gae",
    "keras_gae.zoo",
    "keras_gae.motion",
    "keras_gae.data",
    "keras_gae.transforms",
    "keras_gae.layers",
    "keras_gae.evaluation",
    "keras_gae.sklearn",
    "keras_gae.plots",
    "keras_gae.optimizers",
    "keras_gae.regularizers",
)
# Keras and the training step call these; users do not.
INTERNAL = {
    "apply_code",
    "at",
    "build",
    "call",
    "compute_loss",
    "from_config",
    "get_config",
    "normalize",
    "plan",
    "plan_fit",
    "read",
    "register",
    "redraw",
    "relate",
    "respond",
    "scheduled",
    "symmetric_error",
}


def page() -> str:
    modules = [importlib.import_module(name) for name in MODULES]
    contents = [
        f"| `{module.__name__}` | "
        + ", ".join(f"[`{name}`](#{_anchor(module, name)})" for name in public(module))
        + " |"
        for module in modules
    ]
    parts = [
        "# API reference",
        "Generated from the docstrings by `python docs/make_api.py`.",
        "\n".join(["| Module | Names |", "|---|---|", *contents]),
    ]
    described: dict[Any, str] = {}
    for module in modules:
        parts += [f"## {module.__name__}", markdown(module)]
        for name, item in public(module).items():
            parts += [f"### {module.__name__}.{name}", _signature(name, item), markdown(item)]
            parts += _members(item, described) if inspect.isclass(item) else []
    parts += ["## Options", markdown(Options)]
    return "\n\n".join(filter(None, parts)) + "\n"


def public(module: Any) -> dict[str, Any]:
    """The classes and functions in `__all__`, or else those that the module defines."""
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    names = [name for name in getattr(module, "__all__", own) if not name.startswith("_")]
    items = {name: getattr(module, name) for name in names if callable(getattr(module, name))}
    # A base class comes before its subclasses, so that what they share is described with it.
    return dict(sorted(items.items(), key=lambda item: len(getattr(item[1], "__mro__", ()))))


def markdown(item: Any) -> str:
    """A docstring in Keras's style, with its sections as lists and its examples as code."""
    blocks = []
    for block in inspect.cleandoc(item.__doc__ or "").split("\n\n"):
        if section := re.fullmatch(r"([A-Z]\w+):\n( {4}.*)", block, re.DOTALL):
            title, block = section[1], textwrap.dedent(section[2])
            if title in ("Args", "Attributes"):
                block = re.sub(r"^(\S.*?): ", r"- `\1`: ", block, flags=re.MULTILINE)
            blocks.append(f"**{title}**")
        block = textwrap.dedent(block)
        blocks.append(f"```pycon\n{block}\n```" if block.startswith(">>>") else block)
    return "\n\n".join(blocks)


def _members(cls: type, described: dict[Any, str]) -> Iterator[str]:
    """Each documented method that the package defines; only a mention if it came up before."""
    shared: dict[str, list[str]] = {}
    for name in sorted(set(dir(cls)) - INTERNAL):
        owner = next((base for base in cls.__mro__ if name in vars(base)), object)
        if name.startswith("_") or not owner.__module__.startswith("keras_gae"):
            continue
        member = getattr(cls, name)
        if not (inspect.isroutine(member) or isinstance(member, property)) or not member.__doc__:
            continue
        if (first := described.setdefault((owner, name), cls.__name__)) != cls.__name__:
            shared.setdefault(first, []).append(f"`{name}`")
            continue
        yield f"#### {cls.__name__}.{name}"
        yield _signature(name, member) if callable(member) else ""
        yield markdown(member)
    for first, names in shared.items():
        yield textwrap.fill(f"As for `{first}`: {', '.join(names)}.", 100)


def _signature(name: str, item: Any) -> str:
    # Keras's `__new__` takes anything, and would hide a class's own arguments.
    signature = inspect.signature(item.__init__ if inspect.isclass(item) else item)
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    text = textwrap.fill(f"{name}{inspect.Signature(bare)}", 100, subsequent_indent="    ")
    return f"```python\n{text}\n```"


def _anchor(module: Any, name: str) -> str:
    return f"{module.__name__}{name}".replace(".", "").lower()


if __name__ == "__main__":
    with replacing(PAGE) as draft:
        draft.write_text(page(), encoding="utf-8")
