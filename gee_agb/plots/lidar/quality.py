"""The fields and quality flags of the GEDI and GLAS products."""

import logging
import re
from collections.abc import Callable, Mapping

import pandas as pd

from gee_agb.errors import listing
from gee_agb.plots.settings import LidarSettings
from gee_agb.tables.status import all_ok, flag, measurements

log = logging.getLogger(__name__)

# the field's names: (which of its values pass, the reason for the rest)
_Tests = Mapping[tuple[str, ...], tuple[Callable[[pd.Series], pd.Series], str]]


def field(table: pd.DataFrame, *names: str) -> pd.Series | None:
    """A product's field as numbers, under any of its names. Fill values are NaN."""
    for name in names:
        for found in table:
            if _key(found) == _key(name) and (column := table[found]).notna().any():
                if column.dtype == "str":  # flags saved as booleans
                    column = column.str.lower().replace({"true": "1", "false": "0"})
                return measurements(column)
    return None


def gedi_quality(table: pd.DataFrame, biomass: pd.Series, settings: LidarSettings) -> pd.Series:
    least, largest = settings.gedi_sensitivity, settings.gedi_error * biomass
    tests: _Tests = {
        ("l4_quality_flag",): (lambda value: value == 1, "not of L4A quality"),
        ("degrade_flag",): (lambda value: value == 0, "degraded orbit or pointing"),
        ("sensitivity",): (lambda value: value.between(least, 1), "low sensitivity"),
        ("agbd_se",): (lambda se: ~(se > largest), "large standard error"),
    }
    return _status(table, tests, "GEDI")


def glas_quality(table: pd.DataFrame) -> pd.Series:
    tests: _Tests = {
        ("i_satNdx",): (lambda value: value == 0, "saturated waveform"),
        ("FRir_qa_flg", "i_FRir_qaFlag"): (lambda value: value == 15, "under cloud"),
        ("elev_use_flg", "i_ElvuseFlg"): (lambda value: value == 0, "not a valid elevation"),
    }
    return _status(table, tests, "GLAS")


def _status(table: pd.DataFrame, tests: _Tests, sensor: str) -> pd.Series:
    status, absent = all_ok(table.index), []
    for names, (passes, reason) in tests.items():
        if (values := field(table, *names)) is None:
            absent.append(names[0])
        else:
            status = flag(status, ~passes(values), reason)
    if absent:
        log.warning(
            "The %s table has no %s, so that quality test is skipped.", sensor, listing(absent)
        )
    return status


def _key(name: str) -> str:
    """A field's name without its unit, its HDF5 group, or the type prefix that GLAS gives it."""
    return re.sub(r"^[di][_ ]|[\W_]", "", re.sub(r"\s*\(.*\)", "", name).lower().rpartition("/")[2])
