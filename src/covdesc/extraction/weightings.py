"""How much each part of each branch counts. Cross-validation chooses among the weightings."""

from collections import Counter
from collections.abc import Collection

from covdesc.encoding.descriptors import Part, View, Weighting
from covdesc.regions.pyramid import level_of


def _branch(name: str, weight: float, shares: Weighting) -> Weighting:
    total = sum(shares.values())
    return {part._replace(branch=name): weight * share / total for part, share in shares.items()}


_ANISOTROPY, _POLARITY = Part("neighbours", View.ANISOTROPY), Part("neighbours", View.POLARITY)
_UPRIGHT, _SUMMARY = Part("neighbours", View.UPRIGHT), Part("summary")
_SECOND, _PEAKS = Part("second-layer"), Part("peaks")
_UPRIGHT_OUTLIERS = Part("outliers", View.UPRIGHT)
_STRUCTURE: Weighting = {
    Part("neighbours", View.INVARIANT): 0.55,
    _ANISOTROPY: 0.2,
    _POLARITY: 0.08,
    _SECOND: 0.3,
}
_NETWORK = _branch("pretrained", 0.55, {_SUMMARY: 7, Part("last"): 3, Part("inner"): 1})

WEIGHTINGS: dict[str, Weighting] = {
    "any angle": _NETWORK | _branch("texture", 0.45, _STRUCTURE),
    "colour": _NETWORK | _branch("texture", 0.45, _STRUCTURE | {Part("colour"): 0.5}),
    "tone": _NETWORK
    | _branch("texture", 0.45, _STRUCTURE | {Part("colour"): 0.5, Part("tone"): 3}),
    "outliers": _NETWORK
    | _branch("texture", 0.45, _STRUCTURE | {Part("outliers", View.INVARIANT): 0.15, _PEAKS: 0.05}),
    "one angle": _branch("texture", 1, {_UPRIGHT: 0.8, _ANISOTROPY: 0.14, _POLARITY: 0.06}),
    "content": _branch(
        "pretrained", 1, {_SUMMARY: 0.35, Part("mean"): 0.2, Part("last"): 0.3, Part("inner"): 0.15}
    ),
    "defects": _branch("pretrained", 0.4, {_SUMMARY: 1})
    | _branch("texture", 0.6, {_UPRIGHT: 0.5, _SECOND: 0.3, _UPRIGHT_OUTLIERS: 0.35, _PEAKS: 0.15}),
}
"""A branch that none of them names has equal parts."""


def _applied(table: Weighting, parts: Collection[Part]) -> Weighting:
    listed = {part.branch for weighting in WEIGHTINGS.values() for part in weighting}
    sizes = Counter(part.branch for part in parts if not part.region)
    levels = {part._replace(region=0): 1 + level_of(part.region) for part in parts}
    weights = {}
    for part in parts:
        whole = part._replace(region=0)
        weight = table.get(whole, 0) if part.branch in listed else 0.5 / sizes[part.branch]
        # The levels of a pyramid count alike, and so do the regions of each level.
        if weight := weight / levels[whole] / 4 ** level_of(part.region):
            weights[part] = weight
    return {part: weight / sum(weights.values()) for part, weight in weights.items()}


def weightings_for(parts: Collection[Part], preferred: str = "any angle") -> list[Weighting]:
    """The weightings that use a descriptor's first branch, or else the first that uses any."""
    ranked = [WEIGHTINGS[name] for name in sorted(WEIGHTINGS, key=lambda name: name != preferred)]
    branches = list(dict.fromkeys(part.branch for part in parts))
    for branch in branches:
        tables = [t for t in ranked if any(p.branch == branch for p in t)]
        if tables:
            return [weighting for table in tables if (weighting := _applied(table, parts))]
    return []
