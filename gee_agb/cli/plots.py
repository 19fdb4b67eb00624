"""`gee-agb plots`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.errors import listing
from gee_agb.plots.settings import CleanSettings, LidarSettings, PlotSettings, TreeSettings

if TYPE_CHECKING:
    import pandas as pd

    from gee_agb.plots.lidar.glas import GlasFit
    from gee_agb.plots.plots import RowCounts

_MOST_TYPES = 20


@command(PlotSettings, CleanSettings, TreeSettings, LidarSettings)
def run(
    file: Annotated[Path, typer.Argument(help="Plots or trees: CSV, a workbook or a vector file.")],
    settings: dict[str, Any],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The CSV to write, with a picture beside it."),
    ] = None,
) -> Output:
    """Check and clean a plot file, or sum a tree list to plots.

    Columns and units are detected from their names. If one is ambiguous, give its flag.
    """
    from gee_agb.steps.plots import clean_plots, picture_path

    result = clean_plots(file, out=out, **settings)
    plots = result.plots
    data = {
        "target": plots.target,
        "unit": plots.unit,
        "columns": plots.source_columns,
        "read_as": plots.reading.notes,
        "unused": plots.reading.unused,
        "accounts": [vars(counts) for counts in result.accounts],
        "statistics": result.statistics.to_dict("records"),
        "glas": result.glas and _glas_data(result.glas),
        "out": out,
        "picture": out and picture_path(out),
    }
    parts = [str(plots.reading), *map(_counts, result.accounts)]
    if result.glas:
        parts.append(_glas(result.glas, str(plots.unit)))
    if plots.target:
        parts.append(_statistics(result.statistics, plots.unit or plots.target))
    parts.append(
        f"Wrote {out} and {picture_path(out)}."
        if out
        else "Add --out to write the plots and a map."
    )
    return Output(data, "\n\n".join(parts))


def _counts(counts: "RowCounts") -> str:
    from gee_agb.text import aligned

    table = []
    for reason, rows in counts.dropped.items():
        what = ("row" if isinstance(rows[0], int) else "plot") + "s" * (len(rows) > 1)
        table.append([f"{len(rows):,}", f"{reason}: {what} {listing(rows)}"])
    heading = f"Kept {counts.kept:,} of {counts.rows:,} {counts.of}."
    return "\n  ".join([heading, *aligned(table, left=[1])])


def _statistics(table: "pd.DataFrame", unit: str) -> str:
    from gee_agb.text import aligned

    rows = list(table.itertuples(index=False))
    hidden = rows[_MOST_TYPES:-2]
    rows = rows[:_MOST_TYPES] + rows[_MOST_TYPES + len(hidden) :]
    cells = [
        [name, f"{count:,}", *(f"{value:.1f}" if value == value else "-" for value in values)]
        for name, count, *values in rows
    ]
    lines = aligned([[unit, *table.columns[1:]], *cells])
    if hidden:
        lines.append(f"There are {len(hidden):,} rarer types. --json lists them.")
    return "\n".join(lines)


def _glas_data(fit: "GlasFit") -> dict[str, Any]:
    return asdict(fit) | {"surveyed": len(fit.surveyed)}


def _glas(fit: "GlasFit", unit: str) -> str:
    from gee_agb.text import counted

    pooled = {True: "; too few plots, so all plots were used", False: ""}
    lines = [f"GLAS was fitted on {len(fit.surveyed)} surveyed footprints."]
    lines += [
        f"  slope {one.slopes[0]:g} to {one.slopes[1]:g} degrees: a {one.a:.3f}, b {one.b:.2f} m "
        f"({one.plots} plots{pooled[one.is_pooled]})"
        for one in fit.slope_fits
    ]
    lines += [
        f"  {band.label}: {band.curve.form} for heights of {band.curve.lowest_m:.1f} to "
        f"{band.curve.highest_m:.1f} m (adjusted R2 {band.curve.adjusted_r2:.2f}"
        f"{pooled[band.is_pooled]})"
        for band in fit.curves
    ]
    lines += [
        f"  Held-out RMSE: height {fit.height_rmse_m:.2f} m "
        f"({fit.extent_rmse_m:.2f} m uncorrected), {fit.biomass_rmse:.1f} {unit}.",
        f"  {counted(fit.held_at_limit, 'footprint')} lay outside the range of the curve, and got "
        "the value at its limit.",
    ]
    if check := fit.geolocation:
        lines.append(
            f"  Against the DEM: R2 {check.r2:.3f}, RMSE {check.rmse_m:.2f} m after an offset of "
            f"{check.offset_m:.1f} m."
        )
    return "\n".join(lines)
