"""The classes of a set of annotations: which values are the same, and which teach nothing."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct

from covdesc._errors import InputError
from covdesc._runtime.progress import log
from covdesc._words import some_of
from covdesc.data.annotations import Colour, Coverage, Painting, Value
from covdesc.data.flat_colours import MAX_CLASSES
from covdesc.data.pixel_labels import UNLABELLED, PixelLabels

BACKGROUND = "background"

_NEAR = 72
"""The distance within which a colour from a JPEG is another that is already known."""
_CANVAS = 0.7
_SPARSE, _VERY_SPARSE, _THIN = 0.2, 0.05, 0.1
"""Strokes cover at most the first share if they are thin, or else the second. They are thin if the
third share of their pixels lie on a border."""


class Legend(Struct, frozen=True):
    classes: list[str | bool | int]
    """Numbers, names, or colours as "#rrggbb"."""
    colours: list[Colour] | None = None
    """Those that the classes were painted in."""


def _rgb(value: Value) -> Colour | None:
    if isinstance(value, tuple):
        return value
    return (value, value, value) if isinstance(value, int) and 0 <= value < 256 else None


def _hex(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


def _parsed(value: Any) -> Value:
    """A value as a user types it, or as a legend keeps it."""
    if isinstance(value, str) and re.fullmatch(r"-?\d+", value):
        return int(value)
    if isinstance(value, str) and re.fullmatch("#[0-9a-fA-F]{6}", value):
        value = list(bytes.fromhex(value[1:]))
    if isinstance(value, str):
        return None if value == BACKGROUND else value
    numbers = np.ravel(value)
    if numbers.dtype.kind not in "iubf" or len(numbers) not in (1, 3) or (numbers % 1).any():
        raise InputError(f"unlabelled must be a number, a colour or a class's name, not {value!r}")
    red, green, blue = map(int, np.broadcast_to(numbers, 3))
    return red if red == green == blue else (red, green, blue)


def _totals(paintings: Iterable[Painting]) -> Counter[Value]:
    totals = Counter[Value]()
    for painting in paintings:
        for value, count in zip(painting.values, painting.labels.counts.tolist(), strict=False):
            totals[value] += count
    return +totals


def _with_exact_values(paintings: Sequence[Painting], known: Iterable[Value]) -> list[Painting]:
    """Approximate colours are replaced by the exact or more common colour that they are near."""
    anchors = {
        v: rgb
        for v in (*known, *_totals(p for p in paintings if not p.approximate))
        if (rgb := _rgb(v))
    }

    def exact(value: Value, taken: Sequence[Value]) -> Value:
        if (rgb := _rgb(value)) is None:
            return value
        gaps = {
            v: float(np.linalg.norm(np.subtract(rgb, c)))
            for v, c in anchors.items()
            if v not in taken
        }
        if gaps and gaps[nearest := min(gaps, key=gaps.__getitem__)] <= _NEAR:
            return nearest
        pure = [0 if c < 16 else 255 if c > 239 else c for c in rgb]
        value = _parsed(pure if max(pure) - min(pure) > 8 else pure[1])
        anchors[value] = _rgb(value) or rgb
        return value

    out = []
    for painting in paintings:
        values: list[Value] = []
        for value in painting.values:
            values.append(exact(value, values) if painting.approximate else value)
        out.append(replace(painting, values=values))
    return out


def _palette_of(paintings: Sequence[Painting]) -> dict[Value, int]:
    """Each colour's index, if all the files have palettes that agree."""
    pairs = {pair for painting in paintings for pair in painting.palette.items()}
    one_to_one = len(pairs) == len(dict(pairs)) == len({index for _, index in pairs})
    return dict(pairs) if one_to_one and all(painting.palette for painting in paintings) else {}


def _ground_of(totals: Counter[Value]) -> set[Value]:
    """What strokes are drawn on: transparency, a white canvas, or else 0."""
    most, count = totals.most_common(1)[0]
    return (
        {None, most} if most in (None, 255, -1) and count > _CANVAS * totals.total() else {None, 0}
    )


def _could_be_strokes(paintings: Sequence[Painting]) -> bool:
    totals = _totals(paintings)
    ground = _ground_of(totals)
    painted = {value: count for value, count in totals.items() if value not in ground}
    if len(painted) < 2 or (share := sum(painted.values()) / totals.total()) > _SPARSE:
        return False
    if share <= _VERY_SPARSE:
        return True
    arrays = (painting.labels.indices() for painting in paintings)
    borders = sum(
        np.count_nonzero(a[1:] != a[:-1]) + np.count_nonzero(a[:, 1:] != a[:, :-1]) for a in arrays
    )
    return bool(borders > _THIN * sum(painted.values()))


def _blank_is_unlabelled(paintings: Sequence[Painting], coverage: Coverage) -> bool:
    """For masks that do not say whether they are strokes. Ambiguous files are refused."""
    own = [painting for painting in paintings if painting.coverage == coverage]
    if not (own and _could_be_strokes(own)):
        return False
    blank = _totals(own).most_common(1)[0][0]
    if coverage == "unknown":
        raise InputError(
            "the masks are mostly blank, so they could be strokes or full masks. For strokes give "
            f"--unlabelled {blank or 0} (unlabelled={blank or 0}); if the blank is a class, give "
            "--unlabelled none (unlabelled='none')"
        )
    if blank is not None:
        log.warning("%s is taken for a class. For strokes, give unlabelled=%s", blank, blank)
    return blank is None


def _ignored(
    paintings: Sequence[Painting], unlabelled: Any, palette: dict[Value, int]
) -> list[set[Value]]:
    """For each painting, the values that teach nothing."""
    named: set[Value] = set()
    if unlabelled is None:
        vague: tuple[Coverage, ...] = "unknown", "as given"
        named = {None for coverage in vague if _blank_is_unlabelled(paintings, coverage)}
    elif str(unlabelled).casefold() != "none":
        value = _parsed(unlabelled)
        named = {colour for colour, index in palette.items() if index == value} or {value}
        named |= {None} if value == 0 else set()
        if isinstance(value, str | tuple) and not named & set(_totals(paintings)):
            log.warning("No pixel is %s, so none is taken for unlabelled", unlabelled)
    return [
        named | (_ground_of(_totals([painting])) if painting.coverage == "strokes" else set())
        for painting in paintings
    ]


def _relabelled(painting: Painting, numbers: dict[Value, int], ignored: set[Value]) -> PixelLabels:
    table = np.full(256, UNLABELLED, np.uint8)
    for index, value in enumerate(painting.values):
        table[index] = UNLABELLED if value in ignored else numbers.get(value, UNLABELLED)
    # With no background to compare it with, all that a box holds is taken for its class.
    return painting.labels.remapped(table, painting.labels.boxed and None not in ignored)


def _new_legend(values: set[Value], palette: dict[Value, int]) -> tuple[Legend, list[Value]]:
    """The legend, and its classes as values. A blank ground comes first."""
    blank: list[Value] = [None] * (None in values)
    if any(isinstance(value, str) for value in values):
        rest: list[Any] = sorted(values - {None}, key=str)
        return Legend([*[BACKGROUND] * len(blank), *map(str, rest)]), blank + rest
    if palette:
        rest = sorted(values, key=palette.__getitem__)
        return Legend([palette[v] for v in rest], [_rgb(v) or (0, 0, 0) for v in rest]), rest
    if not any(isinstance(value, tuple) for value in values):
        rest = sorted(value for value in values if isinstance(value, int))
        return Legend([0 if 0 not in rest else min(rest) - 1] * len(blank) + rest), blank + rest
    rest = sorted(values - {None}, key=lambda value: _rgb(value) or ())
    if not all(colours := [_rgb(value) for value in rest]):
        raise InputError("some masks hold colours, and others numbers above 255")
    painted = [colour for colour in colours if colour]
    return Legend(
        [*[BACKGROUND] * len(blank), *map(_hex, painted)], [(0, 0, 0)] * len(blank) + painted
    ), blank + rest


def _numbers_in(legend: Legend, palette: dict[Value, int]) -> dict[Value, int]:
    by_colour = {_parsed(colour): k for k, colour in enumerate(legend.colours or ())}
    by_name = {key: k for k, name in enumerate(legend.classes) for key in (name, _parsed(name))}
    by_index = {colour: by_name[index] for colour, index in palette.items() if index in by_name}
    # In a file with a palette, a grey level is a colour, and not a class's number.
    numbers = by_name | by_index | by_colour if palette else by_colour | by_name
    return ({None: numbers[0]} if 0 in numbers else {}) | numbers


def resolve_classes(
    paintings: Sequence[Painting], unlabelled: Any, legend: Legend | None = None
) -> tuple[Legend, list[PixelLabels]]:
    """The classes, and each picture's labels as indices into them. A model gives its `legend`."""
    paintings = _with_exact_values(paintings, _numbers_in(legend, {}) if legend else ())
    palette = _palette_of(paintings)
    ignored = _ignored(paintings, unlabelled, palette)
    values = {
        v for p, skip in zip(paintings, ignored, strict=True) for v in _totals([p]).keys() - skip
    }
    if BACKGROUND in values:
        paintings = [
            replace(p, values=[None if v == BACKGROUND else v for v in p.values]) for p in paintings
        ]
        values = values - {BACKGROUND} | {None}
    if legend:
        numbers = _numbers_in(legend, palette)
        if unknown := [_hex(v) if isinstance(v, tuple) else v for v in values - set(numbers)]:
            listing = some_of(sorted(str(BACKGROUND if v is None else v) for v in unknown), 10)
            raise InputError(f"the test set has classes that training lacks: {listing}")
    else:
        legend, order = _new_legend(values, palette)
        numbers = {value: k for k, value in enumerate(order)}
        if len(order) > MAX_CLASSES:
            raise InputError(
                f"the labels have {len(order):,} classes, and the limit is {MAX_CLASSES}"
            )
        if len(order) < 2:
            found = f"only the class {legend.classes[0]}" if order else "no labelled pixel"
            raise InputError(
                f"the labels have {found}, and two classes are needed; paint the background too"
            )
    return legend, [
        _relabelled(p, numbers, skip) for p, skip in zip(paintings, ignored, strict=True)
    ]
