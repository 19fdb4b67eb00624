from typing import Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.models.settings import CompareSettings, TrainSettings
from gee_agb.plots.settings import PlotSettings

SHOWN = ("n", "r2", "rmse", "relative_rmse", "mae", "bias", "p_best")


@command(CompareSettings, TrainSettings, PlotSettings)
def run(
    table: Annotated[str, typer.Argument(help="A table from `sample`, or any table of plots.")],
    settings: dict[str, Any],
    out: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="The table of scores to write. A picture is written beside it."
        ),
    ] = None,
) -> Output:
    """Score each data source with each family on the same folds, and test which really differ.

    Each runs with and without --strata, and a single source with and without --select.
    Without --model, the families are linear, rf, ann, svr and knn.
    """
    from gee_agb.files import comparison_tables
    from gee_agb.models.comparison import EVERY, Scenario
    from gee_agb.models.summary import as_table
    from gee_agb.steps.models import compare

    scores = compare(table, out=out, **settings)
    overall = scores[scores["by"] == EVERY][[*Scenario._fields, *SHOWN]].round({"p_best": 3})
    text = (
        f"Held-out scores, best first:\n{as_table(overall.to_dict('records'))}\n\nIf p_best is "
        "under 0.05, another scenario is clearly better. These plots show no clear difference "
        "between the other scenarios."
    )
    if out:
        more = ", ".join(map(str, comparison_tables(out).values()))
        text += f"\n\nWrote {out}, {more}, and a picture as PNG and SVG."
    return Output({"scores": scores.to_dict("records"), "out": out}, text)
