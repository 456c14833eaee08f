"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

if TYPE_CHECKING:
    from covdesc.data.items import Dataset

Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="A folder of good pictures, of classes, or of images and masks; a CSV manifest; "
        "a COCO file; or pictures, with --masks or --strokes.",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file from `covdesc train`.")]
Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Files, or folders to search.")]
TaskName = Annotated[
    str,
    Option(
        "--task", metavar="NAME", help="classify, segment or anomaly; by default the data decide."
    ),
]
RecipeName = Annotated[
    str, Option("--recipe", "-r", metavar="NAME", help="One of `covdesc recipes`.")
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting; see `covdesc recipes NAME`."),
]
Include = Annotated[
    list[str] | None, Option(metavar="PATTERN", help="Use only files that match, as in '*.jpg'.")
]
Exclude = Annotated[
    list[str] | None, Option(metavar="PATTERN", help="Leave out files or folders that match.")
]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out unreadable files and go on.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="Seed for sampling and folds.")]
Jobs = Annotated[
    int | None, Option("--jobs", "-j", metavar="N", help="Threads; by default the usable cores.")
]
LoadSettings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="How to read files (page, bits, black, white), or the backbone's folder or device.",
    ),
]
Cache = Annotated[Path | None, Option(metavar="DIR", help="Cache descriptors in this folder.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Spread the work over Dask workers.")
]
Good = Annotated[str | None, Option(metavar="CLASS", help="The class that passes inspection.")]
MissRate = Annotated[
    float | None,
    Option(
        metavar="SHARE", help="With --good: fraction of defects that may pass; 0.05 by default."
    ),
]
FalseRejectRate = Annotated[
    float | None,
    Option(
        metavar="SHARE",
        help="For anomaly detection: fraction of good parts that may fail; 0.05 by default.",
    ),
]
Masks = Annotated[
    Path | None,
    Option(metavar="PATH", help="The full mask of the picture DATA, or a folder of masks."),
]
Strokes = Annotated[
    Path | None,
    Option(metavar="PATH", help="Brush strokes on the picture DATA, or a folder of such."),
]
Unlabelled = Annotated[
    str | None,
    Option(
        metavar="VALUE", help="The masks' number, #rrggbb or class that means no label, or 'none'."
    ),
]
Force = Annotated[
    bool, Option("--force", help="Replace a file even if it is not an earlier output of its kind.")
]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show only results, warnings and errors.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def with_labels(
    data: Path,
    masks: Path | None,
    strokes: Path | None,
    include: list[str] | None,
    exclude: list[str] | None,
) -> Path | Dataset:
    """DATA, joined with the files of --masks or --strokes."""
    if masks and strokes:
        raise BadParameter("choose --masks or --strokes")
    if (labels := masks or strokes) is None:
        return data
    from covdesc.data.annotated import pair_up
    from covdesc.data.discovery import FileFinder

    return pair_up(
        data, labels, "full" if masks else "strokes", FileFinder(include or (), exclude or ())
    )


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    parts = [pair.partition("=") for pair in pairs or []]
    for key, sign, _ in parts:
        if not sign:
            raise BadParameter(f"{key!r} is not of the form KEY=VALUE", param_hint="--set")
    return {key.strip(): value.strip() for key, _, value in parts}
