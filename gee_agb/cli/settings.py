import textwrap

from gee_agb.cli.command import Output, command, describe
from gee_agb.settings import fields_by_key
from gee_agb.steps.settings import GROUPS


@command()
def run() -> Output:
    """List every setting: each is a --set key, a study-file key and a keyword in Python."""
    about = {key: describe(field) for key, field in fields_by_key(*GROUPS).items()}
    lines = [
        textwrap.fill(text, 100, initial_indent=f"{key:28} ", subsequent_indent=" " * 29)
        for key, text in about.items()
    ]
    return Output(about, "\n".join(lines))
