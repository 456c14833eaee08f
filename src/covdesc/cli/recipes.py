"""`covdesc recipes`."""

from itertools import groupby
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from covdesc.cli import options

if TYPE_CHECKING:
    from covdesc.extraction.recipe import Recipe


def print_settings(recipe: Recipe) -> None:
    from covdesc._stage import descriptions
    from covdesc._words import shown
    from covdesc.cli.output import print_table
    from covdesc.extraction.catalogue import STAGES

    rows, settings = [], recipe.settings()
    for role, stages in groupby(recipe.stages(), lambda found: found[0]):
        how_many = "one or more" if role == "features" else "one"
        kinds = [kind for kind, stage in STAGES[role].items() if recipe.admits(role, stage)]
        rows.append((f"{role}={settings[role]}", f"{how_many} of {', '.join(kinds)}"))
        for *_, stage in stages:
            texts = descriptions(stage).items()
            rows += [(f"  {key}={shown(settings[key])}", text) for key, text in texts]
    print_table(rows)


def recipes(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="Show this one's settings.")
    ] = None,
    json: options.Json = False,
) -> None:
    """List the recipes, or the settings of one."""
    from covdesc.cli.output import print_json, print_table
    from covdesc.extraction.catalogue import (
        ANOMALY_PRESETS,
        DEFAULT_PRESETS,
        DENSE_PRESETS,
        PRESETS,
    )
    from covdesc.extraction.recipe import make_anomaly_recipe, make_dense_recipe, make_recipe

    def named(name: str) -> Recipe:
        if name in ANOMALY_PRESETS:
            return make_anomaly_recipe(name)
        return make_dense_recipe(name) if name in DENSE_PRESETS else make_recipe(name)

    presets = PRESETS | DENSE_PRESETS | ANOMALY_PRESETS
    if json:
        print_json(named(name).settings() if name else {n: named(n).settings() for n in presets})
    elif name:
        print_settings(named(name))
    else:
        defaults = {preset: f" (default for {kind}s)" for kind, preset in DEFAULT_PRESETS.items()}
        print_table((n, preset.summary + defaults.get(n, "")) for n, preset in presets.items())
        print("\n`covdesc recipes NAME` shows the settings that --set can change.")
