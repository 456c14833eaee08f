"""Finding a set's files, and downloading its official archive."""

import re
from dataclasses import dataclass
from pathlib import Path

from covdesc._errors import InputError
from covdesc._runtime.files import PathLike
from covdesc._runtime.progress import log


@dataclass(frozen=True)
class Archive:
    url: str
    checksum: str


_KTH = "https://www.csc.kth.se/cvap/databases/kth-tips"

ARCHIVES = {
    "FMD": Archive(
        "https://people.csail.mit.edu/celiu/CVPR2010/FMD/FMD.zip",
        "sha256:254475ddb37bf0fe1383ff9ea61eb71042db33af1f9a9aa8747391a72135b8f8",
    ),
    "KTH-TIPS": Archive(f"{_KTH}/kth_tips_col_200x200.tar", "md5:4f92fe540feb4f3c66938291e4516f6c"),
    "grey KTH-TIPS": Archive(
        f"{_KTH}/kth_tips_grey_200x200.tar", "md5:3aab2bffd539865b237cb3a63dffb14a"
    ),
    "KTH-TIPS2-a": Archive(
        f"{_KTH}/kth-tips2-a_col_200x200.tar", "md5:911eb17220748fa36e6524aea71db7d7"
    ),
    "ETH-80": Archive(
        "https://datasets.d2.mpi-inf.mpg.de/eth80/eth80-cropped256.tgz",
        "sha256:3552a8199bbf011bcc795364496430dbf936816f89b96ddb7a28af67cc6e6c95",
    ),
    "COIL-100": Archive(
        "http://www.cs.columbia.edu/CAVE/databases/SLAM_coil-20_coil-100/coil-100/coil-100.zip",
        "sha256:fcb4b8b01c0778f416d8d7a09f45082c4f7075cc74743dcddd5c44307bd4afe7",
    ),
}


def _download(archive: Archive, folder: Path) -> None:
    import pooch

    name = archive.url.rpartition("/")[2]
    unpack = pooch.Unzip if name.endswith(".zip") else pooch.Untar
    # Unpack under a hidden name, so that an interrupted run is not mistaken for the data set.
    temporary = folder / f".{name}.unpacking"
    log.info("Downloading %s", archive.url)
    try:
        pooch.retrieve(
            archive.url, archive.checksum, name, folder, unpack(extract_dir=temporary.name)
        )
        temporary.rename(folder / name.partition(".")[0])
    except (OSError, ValueError) as error:
        raise InputError(f"cannot download {archive.url}: {error}") from error


def files_of(
    name: str, folder: PathLike, pattern: str, download: bool = False
) -> dict[Path, re.Match[str]]:
    """The files under `folder` whose paths end as `pattern` says, in order, with each match."""
    folder, ending = Path(folder), re.compile(f"(?:^|/){pattern}$")

    def search() -> dict[Path, re.Match[str]]:
        visible = (
            p
            for p in sorted(folder.glob("**/*"))
            if "/." not in f"/{p.relative_to(folder).as_posix()}"
        )
        return {p: match for p in visible if (match := ending.search(p.absolute().as_posix()))}

    if not (found := search()) and download:
        _download(ARCHIVES[name], folder)
        found = search()
    if not found:
        advice = "; download=True fetches it" if name in ARCHIVES and not download else ""
        raise InputError(f"{folder} does not hold {name}{advice}")
    return found
