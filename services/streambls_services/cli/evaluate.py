"""`streambls evaluate`."""

import gc
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer

from streambls_services.errors import UserError
from streambls_services.models import ModelSettings
from streambls_services.shard.settings import FeatureSettings

_PICTURES = (".png", ".svg", ".pdf")


def evaluate(
    file: Annotated[Path, typer.Argument(help="CSV, TSV, JSON Lines or Parquet, gzipped or not.")],
    target: Annotated[str, typer.Option(help="The column to predict.", metavar="COLUMN")],
    features: FeatureSettings,
    model: ModelSettings,
    task: Annotated[
        Literal["classification", "regression", "forecast"] | None,
        typer.Option(help="What to predict; else told from the target's values."),
    ] = None,
    delay: Annotated[
        int, typer.Option(min=0, max=10**9, help="Rows predicted before a label is known.", metavar="ROWS")
    ] = 0,
    text: Annotated[
        list[str] | None, typer.Option(help="Read this column as categories; repeatable.", metavar="COLUMN")
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Also run river's ARF and linear model.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw the quality over time.", metavar="OUT.png")] = None,
    save: Annotated[Path | None, typer.Option(help="Save the model, for serve.", metavar="MODEL")] = None,
) -> None:
    """Try a file: predict each row from the rows before it, then learn it."""
    # Modules live for good. Walking them, as they load and at the end, is a fifth of a small file's time.
    gc.disable()
    import streambls
    from streambls_services.evaluation.batches import open_file
    from streambls_services.evaluation.summary import print_json, print_summary, progress_bar
    from streambls_services.evaluation.trial import Trial

    gc.freeze()
    gc.enable()
    _check_outputs(file, plot, save)
    task = task or (features.task if "task" in features.model_fields_set else None)
    data, features = open_file(file, text or [], features)
    trial = Trial(data, target, task, features, model)
    if save and (features.label_field, "feature") in [(column.name, column.role) for column in trial.columns]:
        raise UserError(
            f"the service would take the feature {features.label_field!r} for the label: "
            "--ignore it, or choose another --label-field here and for the service"
        )
    with progress_bar(data.rows) as advance:
        result = trial.run(delay, compare, advance)
    (print_json if json else print_summary)(result)
    if save:
        streambls.save(result.model, save)
    if plot:
        from streambls_services.evaluation.plot import draw

        draw(result, file.name, plot)


def _check_outputs(file: Path, plot: Path | None, save: Path | None) -> None:
    """A long run must not end in an error that could have been seen at its start."""
    if plot and plot.suffix.lower() not in _PICTURES:
        raise UserError(f"--plot writes {', '.join(_PICTURES)} files, not {plot.name}")
    if plot and not find_spec("matplotlib"):
        raise UserError("--plot needs matplotlib: install streambls[plot]")
    taken = {file.resolve()}
    for output in filter(None, (plot, save)):
        if output.is_dir() or not output.parent.is_dir():
            raise UserError(f"cannot write {output}: give a file in a folder that exists")
        if output.resolve() in taken:
            raise UserError(f"cannot write {output}: this run reads or writes that file already")
        taken.add(output.resolve())
