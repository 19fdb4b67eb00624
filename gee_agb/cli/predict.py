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
    """Add a prediction and its 90% interval to each row. A table with the target is scored too."""
    from gee_agb.models.model import load_model
    from gee_agb.steps.models import predict
    from gee_agb.steps.validate import prediction_scores
    from gee_agb.text import amount, counted

    rows = predict(model, table, out=out, **settings)
    predicted, fitted = int(rows["prediction"].count()), load_model(model)
    data = {"rows": len(rows), "predicted": predicted, "out": out, "scores": None}
    text = f"Predicted {predicted:,} of {len(rows):,} rows. Wrote {out}."
    if not (scored := prediction_scores(fitted, rows, **settings)):
        return Output(data, text)
    score, own = scored
    text += f"\nAt {counted(score.n, 'plot')}: bias {score.bias:+.3g}, "
    text += f"RMSE {amount(score.rmse, fitted.unit)}"
    text += "." if score.r2 is None else f", R² {score.r2:.2f}."
    if score.name == "training":
        text += (
            " These plots trained the model, so these scores are too good. Its held-out RMSE is "
            f"{amount(fitted.validation.rmse, fitted.unit)}."
        )
    elif own:
        text += f" The scores leave out {counted(own, 'plot')} that trained the model."
    return Output(data | {"scores": vars(score) | {"training_plots": own}}, text)
