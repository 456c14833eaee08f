"""Build docs/api.md from the docstrings: python -m tests.docs.reference"""

import inspect
import re
from pathlib import Path

import covdesc

PAGE = Path(__file__).parents[2] / "docs/api.md"


def _signature(thing):
    if inspect.isclass(thing) and issubclass(thing, BaseException):
        return ""
    parameters = [
        p.replace(annotation=p.empty) for p in inspect.signature(thing).parameters.values()
    ]
    return str(inspect.Signature([p for p in parameters if p.name != "self"]))


def _text(thing):
    return re.sub(r"(?ms)^(>>> .*?)(?=\n\n|\Z)", r"```pycon\n\1\n```", inspect.getdoc(thing) or "")


def _members(cls):
    for name, member in inspect.getmembers_static(cls):
        function = (
            getattr(member, "fget", None)
            or getattr(member, "func", None)
            or getattr(member, "__func__", member)
        )
        ours = inspect.isfunction(function) and function.__module__.startswith("covdesc")
        if ours and not name.startswith("_") and function.__doc__:
            called = inspect.isfunction(member) or isinstance(member, classmethod)
            signature = _signature(getattr(cls, name)) if called else ""
            yield f"- `{name}{signature}`: {' '.join(_text(function).split())}"


def build():
    lines = [
        "# API reference",
        "Only the names on this page are public. It is built from their docstrings.",
    ]
    for module in covdesc, covdesc.spd, covdesc.stages, covdesc.datasets, covdesc.plot:
        lines += [f"## {module.__name__}", _text(module)]
        for name in module.__all__:
            if not inspect.ismodule(thing := getattr(module, name)):
                lines += [
                    f"### `{name}`",
                    f"`{name}{_signature(thing)}`" * bool(_signature(thing)),
                    _text(thing),
                ]
                lines += ["\n".join(_members(thing))] if inspect.isclass(thing) else []
    return "\n\n".join(filter(None, lines)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build(), "utf-8")
