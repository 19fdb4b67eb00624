"""What the commands that make a raster share."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gee_agb.cli.command import Output

if TYPE_CHECKING:
    from gee_agb.mapping.result import RasterResult

RasterOut = Annotated[str | None, typer.Option(metavar="FILE.tif", help="The raster to write.")]
ExportName = Annotated[
    str | None,
    typer.Argument(
        help="An export's id, gs:// folder, asset, or downloaded Drive folder. Default: the "
        "latest export."
    ),
]
DriveFolder = Annotated[
    str | None,
    typer.Option(metavar="FOLDER", help="The export's Drive folder, once it is on this machine."),
]


def raster_output(result: RasterResult) -> Output:
    manifest, facts = result.manifest, result.manifest.map
    data = asdict(result.plan) | {"bands": manifest.band_names, "status": manifest.pixels}
    del data["cost"]
    data |= {"out": result.path, "picture": result.picture, "url": result.url}
    data |= {"export": result.export, "tasks": result.tasks, "eecu_hours": None}
    data |= result.plan.cost.as_dict() if result.plan.cost else {}
    if facts:
        mask = facts.mask.name if facts.mask else None
        data |= {"route": facts.route, "mask": mask, "validation": facts.validation}
    if result.requests is not None:
        return dry_run_output(data, str(result.plan), result.requests, manifest.stack.provisional)
    lines = [] if result.path or result.url else [repr(result)]
    if facts:
        lines.append(f"Mask: {mask or 'none, so the map covers all land'}.")
    if counts := [f"{n:,} {name.replace('_', ' ')}" for name, n in manifest.pixels.items() if n]:
        lines.append(f"Pixels: {', '.join(counts)}.")
    if result.export and not result.path:
        states = ", ".join(f"{count} {state}" for state, count in result.tasks.items())
        lines.append(f"Export {result.export} to {result.url}: {states}.")
        if "done" in result.tasks and result.eecu_hours is not None:
            lines.append(
                f"At this rate, the whole job will cost {result.eecu_hours:,.3g} EECU-hours."
            )
        if sum(result.tasks.values()) < result.plan.blocks:
            lines.append("To export the other blocks, run the command again without --trial.")
        elif str(result.url).startswith("drive:"):
            lines.append(
                "Next: gee-agb tasks --follow. Then download and unzip the folder, and run "
                f"gee-agb fetch FOLDER --out {manifest.kind}.tif"
            )
        else:
            lines.append(
                f"Next: gee-agb tasks --follow, then gee-agb fetch --out {manifest.kind}.tif"
            )
    elif result.url and not result.export:
        lines.append(f"Uploaded {result.url}.")
    if written := [str(path) for path in (result.path, result.picture) if path]:
        lines.append(f"Wrote {' and '.join(written)}.")
    return Output(data, "\n".join(lines))


def dry_run_output(
    data: dict[str, Any], plan: str, requests: list[dict[str, Any]], provisional: bool
) -> Output:
    import json
    from collections import Counter

    from gee_agb.progress import in_bytes

    lines = [plan]
    if requests:
        kinds = Counter(request["method"] for request in requests)
        sizes = [len(json.dumps(request["body"])) for request in requests]
        lines.append(
            f"Requests: {', '.join(f'{n:,} {method}' for method, n in kinds.items())}; "
            f"{in_bytes(sum(sizes))} in all, the largest {in_bytes(max(sizes))}"
        )
    if provisional:
        lines.append(
            "This plan is provisional. It uses the region's bounding box, and placeholders for "
            "Earth Engine's answers."
        )
    marked = [request | {"provisional": provisional} for request in requests]
    data = data | {"dry_run": True, "provisional": provisional, "requests": marked}
    is_from_urls = data.get("download_bytes") and not requests
    did = "only lists and headers were read" if is_from_urls else "nothing was sent or written"
    return Output(data, "\n".join([*lines, f"This was a dry run: {did}."]))
