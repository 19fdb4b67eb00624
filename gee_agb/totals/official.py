"""A total beside a published one."""

from dataclasses import replace

from gee_agb.totals.result import Official
from gee_agb.totals.settings import TotalsSettings


def against_official(
    total: float | None, area_ha: float, settings: TotalsSettings
) -> Official | None:
    """Each part is one factor's difference times the average of the other, so none is left over."""
    theirs, their_area = settings.official_total, settings.official_area_ha
    if theirs is None or total is None:
        return None
    whole = Official(theirs, total / theirs, total - theirs)
    if their_area is None:
        return whole
    mean, their_mean = total / area_ha, theirs / their_area
    return replace(
        whole,
        area_ha=their_area,
        mean=their_mean,
        area_ratio=area_ha / their_area,
        mean_ratio=mean / their_mean,
        area_part=(area_ha - their_area) * (mean + their_mean) / 2,
        mean_part=(mean - their_mean) * (area_ha + their_area) / 2,
    )
