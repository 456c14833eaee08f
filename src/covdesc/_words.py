"""Small helpers for the wording of messages."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def some_of(things: Iterable[object], most: int = 3) -> str:
    names = [str(thing) for thing in things]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")
