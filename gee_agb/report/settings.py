"""Settings of `report`."""

from dataclasses import dataclass

from gee_agb.settings import setting


@dataclass(frozen=True)
class ReportSettings:
    title: str | None = setting(None, "The report's title.", metavar="TEXT")
    place: str | None = setting(
        None,
        "The name of the place. Default: the region's name, or its coordinates.",
        metavar="TEXT",
    )
    remark: str | None = setting(
        None, "A line under the title, such as the authors or the client.", metavar="TEXT"
    )
    credit: str | None = setting(
        None, "The credit for your plots and your own rasters, for the methods.", metavar="TEXT"
    )
    show_plots: bool = setting(
        False, "Put the plots' locations and ids in the report. They are often confidential."
    )
