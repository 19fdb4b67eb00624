"""Where the command line's messages go."""

import codecs
import io
import logging
import sys
import unicodedata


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
    """For what a narrow locale cannot print: m3 for m³, and escapes for the rest."""
    assert isinstance(error, UnicodeEncodeError)
    text = unicodedata.normalize("NFKC", error.object[error.start : error.end])
    return text.encode("ascii", "backslashreplace").decode(), error.end
