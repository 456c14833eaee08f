"""Recognising segmentation masks among a data set's pictures."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from covdesc._errors import MediaError
from covdesc._runtime.pool import imap
from covdesc._runtime.progress import log
from covdesc._words import counted, some_of
from covdesc.io.decoding import decode

MASK_WORDS = "masks?|maps?|gt|ground[ _-]?truth|seg|segmentations?|labels?|annotations?"
MASK_FOLDER = re.compile(MASK_WORDS, re.IGNORECASE)
_MASK_ENDING = re.compile(rf"[ _.-]({MASK_WORDS})$", re.IGNORECASE)


def _flatness(path: Path) -> float:
    """The fraction of sampled pixels that have one of the eight most common values."""
    try:
        pixels = decode(path)
    except MediaError:
        return 0.0  # Training reports the unreadable file later.
    values = pixels[:: 1 + len(pixels) // 64, :: 1 + pixels.shape[1] // 64]
    values = values.reshape(*values.shape[:2], -1)[..., :3].sum(axis=2)
    counts = np.unique(values, return_counts=True)[1]
    return float(np.sort(counts)[-8:].sum() / values.size)


def _is_named_as_mask(path: Path, folder: Path) -> bool:
    folders = path.relative_to(folder).parts[:-1]
    return bool(_MASK_ENDING.search(path.stem)) or any(map(MASK_FOLDER.fullmatch, folders))


def masks_among(paths: Sequence[Path], folder: Path) -> set[Path]:
    """The files that share a stem with a picture, and are nearly flat where it is not."""
    by_stem = defaultdict(list)
    for path in paths:
        by_stem[_MASK_ENDING.sub("", path.stem).casefold()].append(path)
    families = []
    for same_stem in (n for n in by_stem.values() if len(n) > 1):
        if any(_is_named_as_mask(path, folder) for path in same_stem):
            families.append(same_stem)
        else:
            by_folder = defaultdict(list)
            for path in same_stem:
                by_folder[path.parent].append(path)
            families += [family for family in by_folder.values() if len(family) > 1]

    def masks_in(family: list[Path]) -> list[Path]:
        flatness = {path: _flatness(path) for path in family}
        least = min(flatness.values())
        flat = [path for path in family if flatness[path] > 0.9]
        named = [path for path in flat if _is_named_as_mask(path, folder)]
        return named if 0 < len(named) < len(family) else [p for p in flat if flatness[p] > least]

    found = list(imap(masks_in, families))
    if kept := [family[0] for family, masks in zip(families, found, strict=True) if not masks]:
        log.warning(
            "Kept all files of %s, as none looks like a mask (%s); --exclude drops files",
            counted(len(kept), "shared name"),
            some_of(kept, 2),
        )
    return {path for masks in found for path in masks}
