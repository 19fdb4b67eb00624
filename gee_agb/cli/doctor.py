from typing import Annotated

import typer

from gee_agb.cli.command import Output, command


@command()
def run(
    project: Annotated[
        str | None, typer.Option(metavar="ID", help="The Cloud project, if not the remembered one.")
    ] = None,
    bucket: Annotated[
        str | None, typer.Option(metavar="NAME", help="Check this bucket too.")
    ] = None,
    live: Annotated[
        bool,
        typer.Option(
            "--live", help="Also test each function and asset of Earth Engine that gee-agb uses."
        ),
    ] = False,
    catalog: Annotated[
        str | None,
        typer.Option(metavar="NAME|URL", help="Check this catalogue in place of Earth Engine."),
    ] = None,
) -> Output:
    """Check your access to Earth Engine or to a catalogue, as a table for a bug report."""
    from gee_agb.steps.doctor import doctor

    findings = doctor(project, bucket=bucket, live=live, catalog=catalog)
    width = max(len(finding.check) for finding in findings)
    lines = [f"| {'Check':{width}} | Result | Detail |", f"|{'-' * (width + 2)}|--------|--------|"]
    for check, passed, detail in findings:
        lines.append(
            f"| {check:{width}} | {'ok' if passed else 'FAILED':6} | {' '.join(detail.split())} |"
        )
    passed = all(finding.passed for finding in findings)
    data = {"passed": passed, "checks": [finding._asdict() for finding in findings]}
    return Output(data, "\n".join(lines), failed=not passed)
