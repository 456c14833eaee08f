"""The material sets of Faraki et al."""

from covdesc._runtime.files import PathLike
from covdesc.data.items import Dataset
from covdesc.data.loading import read_dataset
from covdesc.datasets._archives import files_of
from covdesc.datasets._public import PublicSet, leaving_out, random_halves


def fmd(folder: PathLike, *, download: bool = False) -> PublicSet:
    """The Flickr Material Database (Sharan, Rosenholtz and Adelson 2009): 14 random halves."""
    files = files_of("FMD", folder, r"image/(\w+)/\w+\.jpg", download)
    return random_halves(Dataset.of(files, [match[1] for match in files.values()]), 14)


def uiuc(folder: PathLike) -> PublicSet:
    """The UIUC materials (Liao et al. 2013), with a subfolder for each class: 10 random halves."""
    return random_halves(read_dataset(folder, kind="picture"), 10)


def kth_tips(folder: PathLike, *, grey: bool = False, download: bool = False) -> PublicSet:
    """KTH-TIPS (Hayman, Caputo, Fritz and Eklundh 2004): 10 random halves."""
    name, ending = ("grey KTH-TIPS", "grey") if grey else ("KTH-TIPS", "col")
    files = files_of(name, folder, rf"(\w+)/\d+-scale_\d+_im_\d+_{ending}\.png", download)
    return random_halves(Dataset.of(files, [match[1] for match in files.values()]), 10)


def kth_tips2a(folder: PathLike, *, download: bool = False) -> PublicSet:
    """KTH-TIPS2-a (Caputo, Hayman and Mallikarjuna 2005): each of 4 samples is tested in turn."""
    files = files_of("KTH-TIPS2-a", folder, r"(\w+)/sample_([a-d])/[^/]+\.png", download)
    labels, samples = zip(*(match.groups() for match in files.values()), strict=True)
    groups = [f"{label}/{sample}" for label, sample in zip(labels, samples, strict=True)]
    return leaving_out(Dataset.of(files, labels, groups), samples)
