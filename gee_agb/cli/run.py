from typing import Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.steps.settings import GROUPS


@command(*GROUPS)
def run(
    settings: dict[str, Any],
    study: Annotated[str, typer.Argument(help="A file from `init`.")] = "study.toml",
) -> Output:
    """Run every step from plots to report, redoing only what an edit affects.

    A flag overrides the key in the file. An empty flag, such as --region "", removes the key.
    """
    from gee_agb.steps.study import run

    result = run(study, **settings)
    data = result.totals | {"report": result.report, "ran": result.ran, "skipped": result.skipped}
    return Output(data, f"{result.summary}\n\nThe report is {result.report}.")
