from typing import Annotated

import typer

from gee_agb.cli.command import Output, command


@command()
def run(
    project: Annotated[
        str | None, typer.Option(metavar="ID", help="A Cloud project registered for Earth Engine.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="FILE", help="A service account's JSON key.")
    ] = None,
) -> Output:
    """Sign in to Earth Engine, in a browser or with a key, and remember the project."""
    from gee_agb.steps.doctor import auth

    account = auth(project, key=key)
    text = (
        f"Signed in, with project {account.project}. To test the service, run `gee-agb doctor "
        "--live`."
    )
    return Output({"project": account.project, "key": account.key}, text)
