"""`covdesc manifest`."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from covdesc.cli import options


def manifest(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Where the pictures or clips are.")],
    pattern: Annotated[str, Argument(metavar="PATTERN", help="Their paths below FOLDER.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write here instead of printing."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace FILE if it exists.")] = False,
    include: options.Include = None,
    exclude: options.Exclude = None,
    quiet: options.Quiet = False,
) -> None:
    """Write a CSV manifest, taking labels from file or folder names.

    In PATTERN, {label} and {group} stand for part of a name, * for anything within a name, and **
    for any folders. Items of one group are never split between training and testing.

    \b
      scratch_017.jpg        covdesc manifest photos '{label}_*' -o photos.csv
      wool/sample_a/1.png    covdesc manifest kth '{label}/{group}/*' -o kth.csv
    """
    from covdesc._runtime.files import check_outputs
    from covdesc._runtime.progress import log
    from covdesc._words import counted, some_of
    from covdesc.cli.output import working
    from covdesc.data.discovery import FileFinder
    from covdesc.data.manifests import MANIFEST, manifest_rows
    from covdesc.data.patterns import match_pattern
    from covdesc.data.tables import save_table, write_row

    check_outputs([(output, MANIFEST)], [], force)
    with working(None, quiet):
        finder = FileFinder(include or (), exclude or ())
        data = match_pattern(folder, pattern, finder)
        finder.report()
        if output:
            save_table(manifest_rows(data, output.parent), output, MANIFEST, force)
        else:
            for row in manifest_rows(data, Path()):
                write_row(sys.stdout, row)
        sizes = [f"{label} ({size})" for label, size in Counter(data.labels.tolist()).items()]
        log.info(
            "%s in %s: %s",
            counted(len(data), "file"),
            counted(len(sizes), "class"),
            some_of(sizes, 12),
        )
