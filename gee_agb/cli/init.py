from typing import Annotated

import typer

from gee_agb.cli.command import Output, command


@command()
def run(
    folder: Annotated[str, typer.Argument(metavar="[DIR]", help="Where to write it.")] = ".",
    preset: Annotated[
        str, typer.Option(metavar="NAME", help="hunan, zhejiang, qilian, bamboo or mount-tai.")
    ] = "default",
) -> Output:
    """Write a commented study.toml: a published study's, or a general one."""
    from gee_agb.steps.study import init

    path = init(folder, preset=preset)
    return Output(
        {"study": path},
        f"Wrote {path}. Put your plot file in the same folder, then run: gee-agb run {path}",
    )
