from typing import Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.models.settings import TrainSettings
from gee_agb.plots.settings import PlotSettings


@command(TrainSettings, PlotSettings)
def run(
    table: Annotated[str, typer.Argument(help="A table from `sample`, or any table of plots.")],
    settings: dict[str, Any],
    out: Annotated[str, typer.Option(metavar="FILE", help="The model to write.")] = "model.agb",
    pictures: Annotated[
        str | None, typer.Option(metavar="DIR", help="Draw the model's diagnostics here.")
    ] = None,
) -> Output:
    """Fit a model, and score it on plots that were not used for its selection or tuning."""
    from gee_agb.models.feature_groups import CHEAP_BLEND
    from gee_agb.models.summary import summarise
    from gee_agb.steps.models import train

    model = train(table, out=out, **settings)
    written = [out]
    if pictures:
        from gee_agb.report.model_pictures import save_model_pictures

        written += map(str, save_model_pictures(model, pictures))
    data = {
        "model": model.family,
        "features": model.features,
        "n": len(model.plot_ids),
        "diagnostics": {key: one for key, one in model.diagnostics.items() if key != "residuals"},
        "out": out,
    }
    more = (
        "validation target unit parameters comparison importance selected runs_on_server left_out"
    )
    data |= {name: getattr(model, name) for name in more.split()}
    text = summarise(model)
    if any(one.model == CHEAP_BLEND for one in model.comparison):
        from gee_agb.steps.cheap_map import CheapMap  # its costs need the geographic libraries

        cheap = CheapMap.beside(model)
        data["cheap_map"], text = cheap.as_dict(), f"{text}\n\n{cheap}"
    return Output(data, f"{text}\n\nWrote {', '.join(written)}.")
