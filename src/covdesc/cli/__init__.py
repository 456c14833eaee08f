"""The command line. Commands import the library only when they run, so that help is quick."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from covdesc import CovdescError, __version__
from covdesc.cli import detect, embed, evaluate, info, manifest, predict, recipes, train
from covdesc.cli.map import map_

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _command in (
    train.train,
    predict.predict,
    evaluate.evaluate,
    detect.detect,
    map_,
    embed.embed,
    manifest.manifest,
    info.info,
    recipes.recipes,
):
    _needs_arguments = _command is not recipes.recipes
    app.command(_command.__name__.rstrip("_"), no_args_is_help=_needs_arguments)(_command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"covdesc {__version__}")
        raise typer.Exit


@app.callback()
def _covdesc(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Recognise materials, textures, objects and moving textures from covariance descriptors."""


def main() -> None:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a file or a pipe in its local code page.
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    # Left to find the arguments itself, Typer would expand even quoted wildcards on Windows.
    # The commands expand wildcards themselves, in path arguments only.
    arguments = sys.argv[1:]
    if os.name == "nt":
        arguments = [os.path.expanduser(word) for word in arguments]  # noqa: PTH111
    try:
        app(arguments, prog_name="covdesc")
    except (CovdescError, MemoryError, OSError) as error:
        from covdesc.cli.output import printable_lines

        fault = f"out of memory. {error}" if isinstance(error, MemoryError) else str(error)
        sys.exit("Error: " + printable_lines(fault))


def run() -> None:
    """The console entry point: `main`, with less garbage collection to start and exit faster."""
    gc.set_threshold(100_000)
    try:
        main()
    finally:
        gc.freeze()
