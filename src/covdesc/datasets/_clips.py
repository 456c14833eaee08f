"""Data sets of dynamic textures."""

from pathlib import Path

import numpy as np

from covdesc._runtime.files import PathLike
from covdesc.data.items import Dataset
from covdesc.datasets._archives import files_of
from covdesc.datasets._public import PublicSet, random_halves


def dyntex_plus_plus(folder: PathLike) -> PublicSet:
    """Load DynTex++ (Ghanem and Ahuja 2010) from its MATLAB files, with 10 random halves.

    Parameters
    ----------
    folder : path
        A folder that holds the data set, at any depth.

    Returns
    -------
    PublicSet
        The labelled items, and the training and test rows of each split.

    Raises
    ------
    InputError
        If the folder does not hold the set.

    Examples
    --------
    >>> public = dyntex_plus_plus("data/dyntex++")  # doctest: +SKIP
    >>> public.accuracies("video").shape  # doctest: +SKIP
    (10,)
    """
    from scipy.io import loadmat

    (info,) = files_of("DynTex++", folder, r"dyntex\+\+_info\.mat")
    master = loadmat(info, simplify_cells=True)["imagemaster"]
    files = files_of("DynTex++", folder, r"(\d+)\.mat")
    ordered = sorted(files, key=lambda path: int(files[path][1]))
    clips = [
        np.moveaxis(loadmat(path)["subv"], 2, 0)[..., None].astype(np.uint8) for path in ordered
    ]
    return random_halves(Dataset.of(clips, [entry["class"] for entry in master]), 10)


def _rows(path: Path, separator: str) -> list[list[str]]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return [line.strip(" ,").split(separator) for line in lines if line.strip() and line[0] != "#"]


def ucsd_traffic(folder: PathLike) -> PublicSet:
    """Load UCSD traffic (Chan and Vasconcelos 2005), with its 4 official splits.

    Parameters
    ----------
    folder : path
        A folder that holds the data set, at any depth.

    Returns
    -------
    PublicSet
        The labelled items, and the training and test rows of each split.

    Raises
    ------
    InputError
        If the folder does not hold the set.

    Examples
    --------
    >>> public = ucsd_traffic("data/ucsd-traffic")  # doctest: +SKIP
    >>> len(public.data), len(public.splits)  # doctest: +SKIP
    (254, 4)
    """
    (master,) = files_of("UCSD traffic", folder, "ImageMaster")
    _, names, labels = zip(*_rows(master, "\t"), strict=True)
    data = Dataset.of([master.with_name("video") / f"{name}.avi" for name in names], labels)
    sides = (_rows(master.with_name(f"EvalSet_{side}"), ",") for side in ("train", "test"))
    return PublicSet(
        data, [(np.array(a, int), np.array(b, int)) for a, b in zip(*sides, strict=True)]
    )
