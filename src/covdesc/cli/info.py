"""`covdesc info`."""

from covdesc.cli import options


def info(model: options.ModelFile, json: options.Json = False) -> None:
    """Show a model's classes and settings."""
    import msgspec

    from covdesc._words import percent
    from covdesc.cli.output import print_json, print_table, printable
    from covdesc.cli.recipes import print_settings
    from covdesc.store.model_file import reading_model
    from covdesc.tasks.classify.storage import model_from

    with reading_model(model) as saved:
        trained = model_from(saved)
    recipe, summary = trained.recipe, trained.summary
    if json:
        about = {"format": saved.format, "recipe": recipe.name, "settings": recipe.settings()}
        print_json(about | msgspec.to_builtins(summary))
        return
    print_table(
        [
            ("Recipe", recipe.name),
            ("File", f"format {saved.format}, {model.stat().st_size / 1e6:.2f} MB"),
            ("Seed", summary.seed),
            ("Balanced accuracy while tuning", percent(summary.held_out_balanced_accuracy)),
        ]
    )
    if rule := summary.inspection:
        print(printable(rule.in_words()))
    print()
    print_table([("Class", "Items"), *zip(summary.classes, summary.class_sizes, strict=True)], [1])
    print()
    print_settings(recipe)
