from typing import Annotated

import typer

from gee_agb.cli.command import Output, command


@command()
def run(
    out: Annotated[
        str, typer.Option(metavar="DIR", help="The folder to write the demo to.")
    ] = "demo",
    seed: Annotated[
        int, typer.Option(min=0, help="The random seed of the simulated landscape.")
    ] = 0,
    change: Annotated[
        bool, typer.Option("--change", help="Simulate growth and clearing, and study two years.")
    ] = False,
) -> Output:
    """Run the whole job on a simulated landscape, with no account."""
    from gee_agb.steps.demo import demo

    result = demo(out, seed=seed, change=change)
    study, true = result.study, result.true_total_mg
    text = (
        f"\n{study.summary}\n\n"
        f"All of this is simulated, not real data. "
        f"The true {'net change' if change else 'total'} is {true:,.0f} Mg.\n"
        f"Look at {result.picture}, and open {study.report}."
    )
    data = {"simulated": True, "true_total": true, "validation": result.model.validation}
    return Output(data | study.totals | {"picture": result.picture, "report": study.report}, text)
