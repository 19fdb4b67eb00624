"""The `gee-agb` program. Commands are loaded on demand, to keep start-up quick."""

import atexit
import codecs
import gc
import importlib
import io
import logging
import os
import sys
import threading
import unicodedata

import typer

from gee_agb import __version__
from gee_agb.errors import AgbError, name_fault

INTERRUPTED = 130  # the exit status after Ctrl-C

# Each is the function `run` of the module of that name in this package.
COMMANDS = {
    "demo": "Run the whole job on a simulated landscape, with no account.",
    "init": "Write a study file that you can edit.",
    "run": "Run a study from plots to report.",
    "plots": "Check and clean a plot file, or sum a tree list to plots.",
    "composite": "Make a cloud-masked median composite.",
    "features": "Compute named features, or list what a source offers.",
    "sample": "Read features at the plots.",
    "train": "Fit and validate a model.",
    "compare": "Score data sources, families and strata on the same folds.",
    "predict": "Apply a model to the rows of a table.",
    "map": "Apply a model to every forest pixel.",
    "totals": "Sum a map, with its confidence interval.",
    "change": "Find the change between two maps, with its confidence interval.",
    "validate": "Score any maps at independent plots.",
    "plan": "Calculate how many plots a survey needs, and choose their locations.",
    "report": "Write the study as one HTML page.",
    "tasks": "List, follow, retry or cancel exports.",
    "fetch": "Download an export and join it into one file.",
    "auth": "Sign in to Earth Engine.",
    "doctor": "Check the network, the account and the service.",
    "settings": "List every setting.",
}


def program() -> None:
    """The entry point of the `gee-agb` process."""
    # A full garbage collection visits every object that the libraries made as they loaded. Those
    # collections would take a quarter of a small job's time, so make them rare, with none at exit.
    gc.set_threshold(*gc.get_threshold()[:2], 10_000)
    atexit.register(gc.freeze)
    if COMMANDS.keys() & sys.argv[1:2] and "--help" not in sys.argv:
        from gee_agb.progress import MAY_ASK

        MAY_ASK.set(True)
    try:
        main(sys.argv[1:])
    except SystemExit as stop:
        # A thread that was left inside GDAL would crash as the libraries shut down.
        if isinstance(stop.code, int) and stop.code and threading.active_count() > 1:
            sys.stdout.flush()
            os._exit(stop.code)
        raise


def main(arguments: list[str]) -> None:
    chosen = arguments[0] if arguments else None
    if chosen in COMMANDS:
        set_up_terminal()
    try:
        build(chosen)(_one_raster_a_flag(arguments), prog_name="gee-agb")
    except (AgbError, OSError) as error:
        _fail(str(error))
    except UnicodeEncodeError as error:
        _fail(name_fault(error.object))
    except MemoryError:
        _fail("This machine ran out of memory. Try fewer --threads or fewer features.")
    except (KeyboardInterrupt, SystemExit) as stop:  # typer turns the first into the second
        if getattr(stop, "code", INTERRUPTED) != INTERRUPTED:
            raise
        print(
            "Stopped. Run the same command again to continue. Finished tiles and exports are kept.",
            file=sys.stderr,
        )
        sys.exit(INTERRUPTED)


def build(chosen: str | None) -> typer.Typer:
    """The program, with the flags of the chosen command only."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )

    @app.callback()
    def about(
        version: bool = typer.Option(
            False, "--version", help="Show the version.", is_eager=True, callback=_show_version
        ),
    ) -> None:
        """Map forest biomass or stock volume from field plots, on Earth Engine or local rasters."""

    for name, summary in COMMANDS.items():
        run = importlib.import_module(f"gee_agb.cli.{name}").run if name == chosen else lambda: None
        app.command(name, short_help=summary)(run)
    return app


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(1)


def _one_raster_a_flag(arguments: list[str]) -> list[str]:
    """A shell turns `--raster *.tif` into one flag and many files."""
    spelled: list[str] = []
    for word in arguments:
        is_raster = word.lower().endswith((".tif", ".tiff", ".img", ".vrt", ".jp2"))
        if is_raster and spelled[-2:-1] == ["--raster"] and not word.startswith("-"):
            spelled.append("--raster")
        spelled.append(word)
    return spelled


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gee-agb {__version__}")
        raise typer.Exit


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time, since a progress bar replaces the stream while it shows.
        print(prefix + record.getMessage(), file=sys.stderr)


def set_up_terminal() -> None:
    logger = logging.getLogger("gee_agb")
    logger.setLevel(logging.INFO)
    logger.handlers = [_Messages()]
    codecs.register_error("plainer", _plainer)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="plainer")


def _plainer(error: UnicodeError) -> tuple[str, int]:
    """Replace what the terminal's encoding cannot print: m3 for m³, and escapes for the rest."""
    assert isinstance(error, UnicodeEncodeError)
    text = unicodedata.normalize("NFKC", error.object[error.start : error.end])
    return text.encode("ascii", "backslashreplace").decode(), error.end
