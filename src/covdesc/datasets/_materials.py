"""The material sets of Faraki et al."""

from covdesc._runtime.files import PathLike
from covdesc.data.items import Dataset
from covdesc.data.loading import read_dataset
from covdesc.datasets._archives import files_of
from covdesc.datasets._public import PublicSet, leave_one_part_out, random_halves


def fmd(folder: PathLike, *, download: bool = False) -> PublicSet:
    """Load the Flickr Material Database (Sharan et al. 2009), with 14 random halves.

    Parameters
    ----------
    folder : path
        A folder that holds the data set, at any depth.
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
    >>> public = fmd("data/fmd", download=True)  # doctest: +SKIP
    >>> [len(rows) for rows in public.splits[0]]  # doctest: +SKIP
    [500, 500]
    """
    files = files_of("FMD", folder, r"image/(\w+)/\w+\.jpg", download)
    return random_halves(Dataset.of(files, [match[1] for match in files.values()]), 14)


def uiuc(folder: PathLike) -> PublicSet:
    """Load the UIUC materials (Liao et al. 2013), with 10 random halves.

    Parameters
    ----------
    folder : path
        A folder with a subfolder for each class.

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
    >>> public = uiuc("data/uiuc")  # doctest: +SKIP
    >>> public.accuracies("evlad").shape  # doctest: +SKIP
    (10,)
    """
    return random_halves(read_dataset(folder, kind="picture"), 10)


def kth_tips(folder: PathLike, *, grey: bool = False, download: bool = False) -> PublicSet:
    """Load KTH-TIPS (Hayman et al. 2004), with 10 random halves.

    Parameters
    ----------
    folder : path
        A folder that holds the data set, at any depth.
    grey : bool, default False
        Whether to load the grey release.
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
    >>> public = kth_tips("data/kth-tips", grey=True, download=True)  # doctest: +SKIP
    >>> [len(rows) for rows in public.splits[0]]  # doctest: +SKIP
    [400, 410]
    """
    name, ending = ("grey KTH-TIPS", "grey") if grey else ("KTH-TIPS", "col")
    files = files_of(name, folder, rf"(\w+)/\d+-scale_\d+_im_\d+_{ending}\.png", download)
    return random_halves(Dataset.of(files, [match[1] for match in files.values()]), 10)


def kth_tips2a(folder: PathLike, *, download: bool = False) -> PublicSet:
    """Load KTH-TIPS2-a (Caputo et al. 2005). Each of its 4 samples is tested in turn.

    Parameters
    ----------
    folder : path
        A folder that holds the data set, at any depth.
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
    >>> public = kth_tips2a("data/kth-tips2-a", download=True)  # doctest: +SKIP
    >>> len(public.splits)  # doctest: +SKIP
    4
    """
    files = files_of("KTH-TIPS2-a", folder, r"(\w+)/sample_([a-d])/[^/]+\.png", download)
    labels, samples = zip(*(match.groups() for match in files.values()), strict=True)
    groups = [f"{label}/{sample}" for label, sample in zip(labels, samples, strict=True)]
    return leave_one_part_out(Dataset.of(files, labels, groups), samples)
