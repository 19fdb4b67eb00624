from typing import Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.cli.rasters import dry_run_output
from gee_agb.engines.settings import RunSettings
from gee_agb.features.settings import FeatureSettings, SampleSettings, SourceSettings
from gee_agb.plots.settings import PlotSettings
from gee_agb.settings import read


@command(PlotSettings, SampleSettings, SourceSettings, FeatureSettings, RunSettings)
def run(
    plots: Annotated[str, typer.Argument(help="A file of plots.")],
    settings: dict[str, Any],
    out: Annotated[str, typer.Option(metavar="FILE", help="The table to write.")] = "table.csv",
) -> Output:
    """Read features at the plots. A plot with no values keeps its row, with the reason."""
    from gee_agb.engines.local.downloads import to_download
    from gee_agb.errors import listing
    from gee_agb.steps.sample import sample
    from gee_agb.text import aligned

    table = sample(plots, out=out, **settings)
    frame, features = table.frame, table.stack.features
    data: dict[str, Any] = {"plots": len(frame), "features": features}
    data |= table.cost.as_dict() if table.cost else {}
    about = f"{len(features)} feature{'s' * (len(features) > 1)}: {listing(features)}."
    if read(RunSettings, settings).dry_run:
        plan = f"{len(frame):,} plots, {about}" + (f"\n{table.cost}" if table.cost else "")
        if table.download_bytes:
            data["download_bytes"] = table.download_bytes
            plan += f"\nWork: {to_download(table.download_bytes)}."
        return dry_run_output(data, plan, table.requests, table.stack.provisional)
    # Plots lost to cloud or edges bias a model if they are unlike the rest, so show their mean.
    target = frame.columns[3]
    groups = frame.groupby("status", sort=False)
    counts = groups.size().sort_values(ascending=False)
    means = groups[target].mean().dropna() if target != "status" else {}
    heading = f"mean {target}" if len(means) else ""
    rows = [
        [f"{count:,}", f"{means[status]:.4g}" if status in means else "", str(status)]
        for status, count in counts.head(12).items()
    ]
    lines = [about, *aligned([["plots", heading, "status"], *rows], left=[2])]
    lines.append(f"Wrote {' and '.join(filter(None, [out, table.url]))}.")
    data |= {"sampled": int(counts.get("ok", 0)), "status": counts.to_dict()}
    return Output(data | {"out": out, "url": table.url}, "\n".join(lines))
