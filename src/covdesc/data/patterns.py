"""Labels and groups that are part of files' paths."""

import re
from pathlib import Path

import numpy as np

from covdesc._errors import InputError
from covdesc._words import some_of
from covdesc.data.discovery import FileFinder, normalise_name
from covdesc.data.items import Dataset, item_at


def _compile(pattern: str) -> re.Pattern[str]:
    """Translate a pattern to a regular expression. Fields and wildcards match greedily."""
    pieces, fields = [], []
    for token in re.findall(r"\{[^{}]*\}|\*\*/?|.", normalise_name(pattern).replace("\\", "/")):
        if len(token) > 1 and token.startswith("{"):
            if (name := token[1:-1]) not in ("label", "group"):
                raise InputError(f"a pattern may hold {{label}} and {{group}}, but not {token}")
            pieces.append(f"(?P={name})" if name in fields else f"(?P<{name}>[^/]+)")
            fields.append(name)
        else:
            wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
            pieces.append(wildcards.get(token, re.escape(token)))
    if "label" not in fields:
        raise InputError("the pattern needs {label}, as in '{label}_*.jpg' or '{label}/{group}/*'")
    return re.compile("".join(pieces), re.IGNORECASE)


def match_pattern(root: Path, pattern: str, finder: FileFinder) -> Dataset:
    """The media whose paths below `root` fit a pattern, with their labels and groups."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder")
    expression, paths = _compile(pattern), finder.media(root, root)
    names = [normalise_name(path.relative_to(root).as_posix()) for path in paths]
    found = {
        p: m for p, name in zip(paths, names, strict=True) if (m := expression.fullmatch(name))
    }
    if not found:
        raise InputError(
            f"nothing in {root} fits {pattern!r}; it holds {some_of(names) or 'no media'}"
        )
    finder.skipped["unmatched file"] += [path for path in paths if path not in found]
    labels = np.array([match["label"] for match in found.values()])
    grouped = "group" in expression.groupindex
    groups = np.array([match["group"] for match in found.values()]) if grouped else None
    return Dataset([item_at(path) for path in found], labels, groups)
