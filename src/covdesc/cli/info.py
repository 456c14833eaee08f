"""`covdesc info`."""

from covdesc.cli import options


def info(model: options.ModelFile, json: options.Json = False) -> None:
    """Show a model's classes or threshold, and its settings."""
    import msgspec

    from covdesc.cli.output import print_json, print_text
    from covdesc.cli.recipes import print_settings
    from covdesc.store.model_file import reading_model
    from covdesc.tasks.table import task_named

    with reading_model(model) as saved:
        task = task_named(saved.task)
        trained = task.restore(saved)
    recipe = trained.recipe
    if json:
        about = {"format": saved.format, "task": saved.task, "recipe": recipe.name}
        print_json(about | {"settings": recipe.settings()} | msgspec.to_builtins(trained.summary))
        return
    size = f"{model.stat().st_size / 1e6:.2f} MB"
    heading = f"Task {saved.task}, recipe {recipe.name}, format {saved.format}, {size}."
    print_text([heading, *task.model_text(trained), ""])
    print_settings(recipe)
