"""How much each part of each branch counts. Cross-validation chooses among the weightings."""

from collections import Counter
from collections.abc import Collection

from covdesc.encoding.descriptors import Part, View, Weighting
from covdesc.regions.pyramid import level_of


def _branch(name: str, weight: float, shares: Weighting) -> Weighting:
    total = sum(shares.values())
    return {part._replace(branch=name): weight * share / total for part, share in shares.items()}


_INVARIANT, _ANISOTROPY = Part("all", View.INVARIANT), Part("all", View.ANISOTROPY)
_UPRIGHT, _SUMMARY = Part("all", View.UPRIGHT), Part("summary")

WEIGHTINGS: dict[str, Weighting] = {
    "any angle": _branch("pretrained", 0.55, {_SUMMARY: 7, Part("last"): 3, Part("inner"): 1})
    | _branch(
        "texture",
        0.45,
        {_INVARIANT: 0.55, _ANISOTROPY: 0.25, _UPRIGHT: 0.1, Part("outliers", View.INVARIANT): 0.1},
    ),
    "one angle": _branch("texture", 1, {_UPRIGHT: 0.8, _ANISOTROPY: 0.2}),
    "content": _branch(
        "pretrained", 1, {_SUMMARY: 0.35, Part("mean"): 0.2, Part("last"): 0.3, Part("inner"): 0.15}
    ),
    "defects": _branch("pretrained", 0.4, {_SUMMARY: 1})
    | _branch(
        "texture", 0.6, {_UPRIGHT: 0.5, Part("outliers", View.UPRIGHT): 0.35, Part("peaks"): 0.15}
    ),
}
"""The preferred one first. A branch that none of them names has equal parts."""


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


def weightings_for(parts: Collection[Part]) -> list[Weighting]:
    """The weightings that use a descriptor's first branch, or else the first that uses any."""
    branches = list(dict.fromkeys(part.branch for part in parts))
    for branch in branches:
        tables = [t for t in WEIGHTINGS.values() if any(p.branch == branch for p in t)]
        if tables:
            return [weighting for table in tables if (weighting := _applied(table, parts))]
    return []
