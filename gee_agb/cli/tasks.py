from typing import Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.cli.rasters import DriveFolder, ExportName
from gee_agb.engines.settings import AccountSettings
from gee_agb.errors import SettingError


@command(AccountSettings)
def run(
    settings: dict[str, Any],
    export: ExportName = None,
    drive: DriveFolder = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Wait until the export is done.")
    ] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Start every unfinished block.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop the export's tasks.")] = False,
    delete: Annotated[
        bool,
        typer.Option("--delete-trees", help="Delete the assets that hold uploaded models."),
    ] = False,
) -> Output:
    """List recent exports, or follow, retry or cancel one."""
    from gee_agb.steps.exports import delete_trees, tasks
    from gee_agb.text import counted

    if delete:
        if export or drive or follow or retry or cancel:
            raise SettingError(
                "--delete-trees applies to the whole project. Give it without an export or other "
                "actions."
            )
        deleted = delete_trees(**settings)
        return Output({"deleted": deleted}, f"Deleted {counted(len(deleted), 'asset')} of trees.")
    exports, lines = [], []
    for status in tasks(export, follow=follow, retry=retry, cancel=cancel, drive=drive, **settings):
        errors = {block.name: task.error for block, task in status.blocks.items() if task.error}
        about = {"id": status.export.id, "url": status.export.url, "done": status.is_done}
        cost = {"eecu_hours": status.eecu_hours, "eecu_hours_in_all": status.eecu_hours_in_all}
        exports.append(about | {"tasks": status.counts, "errors": errors} | cost)
        states = ", ".join(f"{count} {state}" for state, count in status.counts.items())
        lines += [f"{status.export.id}  {status.export.url}", f"  {states}"]
        if status.eecu_hours_in_all:
            lines[-1] += (
                f"; {status.eecu_hours:.3g} of about {status.eecu_hours_in_all:.3g} EECU-hours"
            )
        lines += [f"  {block}: {error}" for block, error in errors.items()]
    return Output({"exports": exports}, "\n".join(lines) or "This machine has started no export.")
