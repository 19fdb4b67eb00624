"""What a report is of, where and when."""

from gee_agb.features.stack import Stack
from gee_agb.geo.grid import Grid
from gee_agb.report.map_frame import degrees_text
from gee_agb.report.settings import ReportSettings
from gee_agb.report.words import place_name, years_text
from gee_agb.text import WHOLE_MAP, region_name
from gee_agb.totals.dates import map_year
from gee_agb.totals.result import Totals


def where(settings: ReportSettings, totals: Totals | None, stack: Stack | None) -> str:
    """A phrase such as "in Hunan". A place with no name is given by its coordinates."""
    region = totals.name if totals else region_name(stack.region if stack else None)
    if name := settings.place or place_name(region):
        return f"in {name}"
    grid = totals.grid if totals else stack.grid if stack else None
    return f"near {middle_of(grid)}" if grid else ""


def whole_name(settings: ReportSettings, name: str) -> str:
    """For the first row of a table of zones. A file called region.gpkg names no place."""
    return settings.place or (name if place_name(name) else WHOLE_MAP)


def middle_of(grid: Grid) -> str:
    lon, lat = map(float, grid.lonlat(grid.height / 2, grid.width / 2))
    return f"{degrees_text(lat, 'NS', 2)} {degrees_text(lon, 'EW', 2)}"


def during(first: float, last: float) -> str:
    return f"{'in' if first == last else 'from'} {years_text(first, last)}"


def when(totals: Totals) -> str | None:
    """The year that a total belongs to, or the years whose mean that is."""
    dates = totals.dates
    if dates.year is None:
        return None
    if dates.imagery and dates.year == map_year(dates.imagery) and dates.year % 1:
        return years_text(*dates.imagery)
    if dates.plots_first and dates.plots_last and dates.year != map_year(dates.imagery):
        return years_text(dates.plots_first, dates.plots_last)
    return f"{dates.year:g}"


def heading(subject: str, place: str, date: str | None, stack: Stack | None = None) -> str:
    """Where the date is not known, that of the imagery is the best guide to it."""
    years = stack.imagery_years if stack else None
    date = date or (f"from imagery of {years_text(*years)}" if years else "date not recorded")
    return f"{subject} {place}".strip() + f", {date}"
