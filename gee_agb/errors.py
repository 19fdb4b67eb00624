"""Mistakes that a user can put right. Each message says where, what, and what to do."""

from collections.abc import Iterable


class AgbError(Exception):
    """Base of every error that the command line prints without a traceback."""


class SettingError(AgbError):
    """A flag or study-file key is unknown, or its value is not allowed."""


class ArgumentError(SettingError, TypeError):
    """A function was called with an unknown keyword, or with a value of the wrong type."""


class PlotError(AgbError):
    """A plot file, tree list or table cannot be used as it is."""


class SourceError(AgbError):
    """The imagery or a raster cannot give what was asked of it."""


class NoImagery(SourceError):
    """The source has no scene or file of the dates that were asked for."""


class NoLayer(SourceError):
    """A dataset has no edition for the year that was asked for, or is not there at all."""

    def __init__(self, message: str, layer: str = "", year: int | None = None) -> None:
        super().__init__(message)
        self.layer = layer
        self.reason = f"there is none for {year}" if year else "the source does not have it"


class ModelError(AgbError):
    """A model cannot be fitted, opened or applied."""


class OutputError(AgbError):
    """A result cannot be written, or a stored result is incomplete."""


class ServiceError(AgbError):
    """Earth Engine or Cloud Storage refused, or could not be reached."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence to append that names the nearest known spelling, or "" if none is near."""
    from difflib import get_close_matches

    spelling = {candidate.casefold(): candidate for candidate in known}
    jumbled = [one for one in spelling if sorted(one) == sorted(name.casefold())]
    nearest = get_close_matches(name.casefold(), jumbled or spelling, n=1)
    return f" Did you mean '{spelling[nearest[0]]}'?" if nearest else ""


def name_fault(name: str) -> str:
    """The message for a name that is not UTF-8, which GDAL and the stored formats need."""
    return (
        f"The name '{name[:200]}' is not valid UTF-8, so GDAL cannot open it. Rename the file and "
        "its folders with English letters only. If the names were made on a UTF-8 system, you can "
        "set PYTHONUTF8=1 instead."
    )


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names joined for a message, cut short when there are many."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more
