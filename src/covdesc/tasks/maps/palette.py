"""The colours that classes are drawn in."""

import numpy as np

from covdesc._types import Array

_HUES = {
    "blue": ("1f77b4", "aec7e8"),
    "orange": ("ff7f0e", "ffbb78"),
    "green": ("2ca02c", "98df8a"),
    "red": ("d62728", "ff9896"),
    "purple": ("9467bd", "c5b0d5"),
    "brown": ("8c564b", "c49c94"),
    "pink": ("e377c2", "f7b6d2"),
    "olive": ("bcbd22", "dbdb8d"),
    "cyan": ("17becf", "9edae5"),
}
# These are Tableau 20. Greys come last, as overlays hide them.
_NAMED = (
    {name: dark for name, (dark, _) in _HUES.items()}
    | {f"light {name}": light for name, (_, light) in _HUES.items()}
    | {"grey": "7f7f7f", "light grey": "c7c7c7"}
)


def palette(count: int) -> Array:
    """Up to 20 distinct colours as uint8 RGB, which then repeat."""
    colours = np.frombuffer(bytes.fromhex("".join(_NAMED.values())), np.uint8).reshape(-1, 3)
    return colours[np.arange(count) % len(colours)]


def colour_name(colour: Array) -> str:
    code = colour.tobytes().hex()
    return next(name for name, known in _NAMED.items() if known == code)
