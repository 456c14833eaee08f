"""Small helpers for the wording of messages."""

from collections.abc import Iterable, Mapping


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 class" or "2 classes"."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def some_of(things: Iterable[object], most: int = 3) -> str:
    """The first `most` things, as in "a, b, c and 4 more"."""
    names = [str(thing) for thing in things]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def how_to_set(settings: Mapping[str, object]) -> str:
    """Some settings as they are given on the command line and in Python."""
    options = " ".join(f"--set {key}={value}" for key, value in settings.items())
    pairs = ", ".join(f"{key!r}: {value}" for key, value in settings.items())
    return f"{options}, or settings={{{pairs}}}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def shown(value: object) -> str:
    """A setting as it would be typed."""
    if isinstance(value, tuple):
        return ",".join(map(shown, value))
    if isinstance(value, float):
        return f"{value:.6g}"
    return (
        "auto" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    )
