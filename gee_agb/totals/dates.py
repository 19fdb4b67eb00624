"""The date that a total belongs to. It is the plots' date, whatever the imagery's is."""

from dataclasses import dataclass

import numpy as np

from gee_agb.errors import SettingError
from gee_agb.models.arrays import Floats
from gee_agb.models.model import Model
from gee_agb.plots.years import far_from
from gee_agb.totals.budget import Shared
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.settings import TotalsSettings
from gee_agb.totals.survey import Survey


@dataclass(frozen=True)
class Dates:
    year: float | None  # that the total belongs to; None if that is unknown
    plots_first: int | None
    plots_last: int | None
    imagery: tuple[int, int] | None  # its first and last year
    far_plots: tuple[str, ...]  # the ids of those more than two years from the imagery


def map_year(imagery: tuple[int, int] | None) -> float | None:
    return sum(imagery) / 2 if imagery else None


def is_of_other_years(source: MapFile, model: Model | None) -> bool:
    """Whether the model was applied to imagery of other years than it was trained on."""
    if not (model and model.stack and source.manifest):
        return False
    stack = source.manifest.stack
    mapped, trained = stack.imagery_years, model.stack.in_year(stack.year).imagery_years
    return None not in (mapped, trained) and mapped != trained


def is_matched(model: Model | None) -> bool:
    """Whether each plot was read from its own year, so that the model belongs to no one year."""
    return bool(model and model.stack and model.stack.matched)


def rests_on_other_years(dates: Dates, source: MapFile, model: Model) -> bool:
    """Whether the model's errors were measured in other years than the map shows."""
    if is_matched(model) and source.manifest:
        return {dates.plots_first, dates.plots_last} != {source.manifest.stack.year}
    return is_of_other_years(source, model)


def growth_factors(
    years: Floats, imagery: tuple[int, int] | None, settings: TotalsSettings
) -> Floats:
    """What brings each plot's stock to the map's year."""
    if settings.growth is None:
        return np.ones(len(years))
    if (year := map_year(imagery)) is None or np.isnan(years).any():
        raise SettingError(
            "--growth needs the year of every plot and of the map. Give --survey-year and "
            "--map-year."
        )
    return np.asarray((1 + settings.growth / 100) ** (year - years))


def dates_error(
    years: Floats, stocks: Floats, imagery: tuple[int, int] | None, settings: TotalsSettings
) -> Shared:
    """`stocks` are the plots' values, once grown, times their weights."""
    if settings.growth is None or settings.growth_error is None:
        return Shared(
            None, "to update the plots to the map's year, give --growth and --growth-error"
        )
    span = float(stocks @ ((map_year(imagery) or 0) - years) / (stocks.sum() or 1))
    note = f"growth of {settings.growth:g} ± {settings.growth_error:g}% a year for {span:.1f} years"
    return Shared(abs(span) * settings.growth_error / (100 + settings.growth), note)


def dates_of(
    survey: Survey | None,
    rows: np.ndarray,
    weights: Floats,
    imagery: tuple[int, int] | None,
    belongs_to_map: bool,
    is_matched: bool = False,
) -> Dates:
    """`rows` are those that the total rests on, and `weights` are theirs."""
    years = survey.years[rows] if survey else np.empty(0)
    known = np.isfinite(years)
    if survey is None or not known.any():
        return Dates(map_year(imagery) if belongs_to_map else None, None, None, imagery, ())
    own = round(float(np.average(years[known], weights=weights[known])), 1)
    far = survey.frame["plot_id"].to_numpy()[rows][far_from(years, imagery) & (not is_matched)]
    year = map_year(imagery) if belongs_to_map or is_matched else own
    return Dates(year, int(years[known].min()), int(years[known].max()), imagery, tuple(far))
