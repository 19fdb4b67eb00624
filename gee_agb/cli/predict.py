from typing import Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.plots.settings import PlotSettings


@command(PlotSettings)
def run(
    model: Annotated[str, typer.Argument(help="A model from `train`.")],
    table: Annotated[str, typer.Argument(help="A table that has the model's features.")],
    settings: dict[str, Any],
    out: Annotated[
        str, typer.Option(metavar="FILE", help="The table to write.")
    ] = "predictions.csv",
) -> Output:
    """Add a prediction and its 90% interval to each row of a table."""
    from gee_agb.steps.models import predict

    rows = predict(model, table, out=out, **settings)
    predicted = int(rows["prediction"].count())
    data = {"rows": len(rows), "predicted": predicted, "out": out}
    return Output(data, f"Predicted {predicted:,} of {len(rows):,} rows. Wrote {out}.")
