"""The object sets of Tsai and Chung. A subset of n classes is the first n."""

from typing import Literal

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.files import PathLike
from covdesc.data.items import Dataset
from covdesc.datasets._archives import files_of
from covdesc.datasets._public import PublicSet, leave_one_part_out, split_at


def eth80(
    folder: PathLike,
    *,
    protocol: Literal["views", "objects"] = "views",
    classes: int = 8,
    download: bool = False,
) -> PublicSet:
    """Load ETH-80 (Leibe and Schiele 2003).

    Parameters
    ----------
    folder : path
        A folder that holds the data set, at any depth.
    protocol : {"views", "objects"}, default "views"
        "views" trains on each object's first 21 views and tests on its last 20. "objects" tests on
        two unseen objects of each class, in each of 5 splits.
    classes : int, default 8
        The number of classes to keep, from the first.
    download : bool, default False
        Whether to fetch the official archive if the set is not there.

    Returns
    -------
    PublicSet
        The labelled items, and the training and test rows of each split.

    Raises
    ------
    InputError
        If the folder does not hold the set, or the download fails.

    Examples
    --------
    >>> public = eth80("data/eth-80", protocol="objects", download=True)  # doctest: +SKIP
    >>> public.accuracies("object").shape  # doctest: +SKIP
    (5,)
    """
    if protocol not in ("views", "objects"):
        raise InputError(f"protocol must be 'views' or 'objects', not {protocol!r}")
    files = files_of("ETH-80", folder, r"([a-z]+)(\d+)-(\d+-\d+)\.png", download)
    kept = sorted({match[1] for match in files.values()})[:classes]
    files = {path: match for path, match in files.items() if match[1] in kept}
    labels, objects, views = np.transpose([match.groups() for match in files.values()])
    if protocol == "objects":
        data = Dataset.of(files, labels, np.char.add(labels, objects))
        return leave_one_part_out(data, (objects.astype(int) % 5).tolist())
    order = np.unique(views, return_inverse=True)[1]
    return PublicSet(Dataset.of(files, labels), [split_at(order <= order.max() // 2)])


def coil100(
    folder: PathLike,
    *,
    protocol: Literal["halves", "interleaved"] = "halves",
    classes: int = 100,
    download: bool = False,
) -> PublicSet:
    """Load COIL-100 (Nene, Nayar and Murase 1996).

    Parameters
    ----------
    folder : path
        A folder that holds the data set, at any depth.
    protocol : {"halves", "interleaved"}, default "halves"
        Train on the views from 0 to 175 degrees, or on every other view.
    classes : int, default 100
        The number of classes to keep, from the first.
    download : bool, default False
        Whether to fetch the official archive if the set is not there.

    Returns
    -------
    PublicSet
        The labelled items, and the training and test rows of each split.

    Raises
    ------
    InputError
        If the folder does not hold the set, or the download fails.

    Examples
    --------
    >>> public = coil100("data/coil-100", classes=10, download=True)  # doctest: +SKIP
    >>> [len(rows) for rows in public.splits[0]]  # doctest: +SKIP
    [360, 360]
    """
    if protocol not in ("halves", "interleaved"):
        raise InputError(f"protocol must be 'halves' or 'interleaved', not {protocol!r}")
    files = files_of("COIL-100", folder, r"obj(\d+)__(\d+)\.png", download)
    files = {path: match for path, match in files.items() if int(match[1]) <= classes}
    labels, angles = np.array([match.groups() for match in files.values()], int).T
    training = angles < 180 if protocol == "halves" else angles % 10 == 0
    return PublicSet(Dataset.of(files, labels), [split_at(training)])
