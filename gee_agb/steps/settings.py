"""The settings of a whole study, and every group of settings in the order of its steps."""

from dataclasses import dataclass

from gee_agb.engines.settings import RasterSettings
from gee_agb.features.settings import FeatureSettings, SampleSettings, SourceSettings
from gee_agb.mapping.settings import MapSettings
from gee_agb.models.settings import CompareSettings, TrainSettings
from gee_agb.plots.settings import CleanSettings, LidarSettings, PlotSettings, TreeSettings
from gee_agb.report.settings import ReportSettings
from gee_agb.settings import setting
from gee_agb.totals.change.settings import ChangeSettings
from gee_agb.totals.settings import TotalsSettings


@dataclass(frozen=True)
class StudySettings:
    plots: str | None = setting(
        None, "The study's plots or tree list.", metavar="FILE", path="file"
    )
    out: str = setting("results", "The folder for the study's results.", metavar="FOLDER")


GROUPS = (
    StudySettings,
    PlotSettings,
    TreeSettings,
    LidarSettings,
    CleanSettings,
    SourceSettings,
    FeatureSettings,
    SampleSettings,
    TrainSettings,
    CompareSettings,
    MapSettings,
    TotalsSettings,
    ChangeSettings,
    ReportSettings,
    RasterSettings,
)
