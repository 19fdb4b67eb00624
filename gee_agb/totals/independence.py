"""Whether plots took part in making a map."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from gee_agb.errors import ModelError, SettingError
from gee_agb.mapping.plot_marks import count_marked, marks_of
from gee_agb.models.arrays import Flags, Floats, place_of
from gee_agb.models.model import Model, load_model
from gee_agb.totals.correction import GIVE_MODEL
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.survey import Survey, kept_rows

SAME_PLACE_M = 15
SAME_PLOT_M = 250  # for two fixes that have the same id
GIVE_OWN_MAP = (
    "Give other plots. Or give the map as gee-agb made it, with its --model in place of --plots. "
    "To sum only a part of it, give --mask or --region."
)


def model_beside(source: MapFile) -> Model | None:
    """The model that made one of our maps, if it is in the same folder."""
    for path in sorted(source.path.parent.glob("*.agb")) if source.facts else ():
        with suppress(ModelError):
            if source.facts and (model := load_model(path)).digest() == source.facts.model:
                return model
    return None


def trained(model: Model, frame: pd.DataFrame, observed: Floats) -> Flags:
    """Which plots are the model's own. A later visit to one of them is not independent either."""
    place, known = place_of(frame["lon"], frame["lat"]), model.plots
    theirs = place_of(known["lon"], known["lat"])
    found, is_placed = np.zeros(len(frame), bool), np.isfinite(place).all(axis=1)
    if (has_place := np.isfinite(theirs).all(axis=1)).any():
        found[is_placed] = KDTree(theirs[has_place]).query(place[is_placed])[0] <= SAME_PLACE_M
    ids = pd.DataFrame({"id": frame["plot_id"].to_numpy(), "row": np.arange(len(frame))})
    pairs = ids.merge(pd.DataFrame({"id": model.plot_ids}).reset_index())
    rows, own = pairs["row"].to_numpy(), pairs["index"].to_numpy()
    apart = np.linalg.norm(place[rows] - theirs[own], axis=1)
    is_same = np.where(
        np.isnan(apart), np.isclose(observed[rows], known["y"][own]), apart <= SAME_PLOT_M
    )
    if is_same.sum() > len(rows) / 2:  # or else two surveys have only numbered their plots alike
        found[rows[is_same]] = True
    return found


def refuse_marked(
    source: MapFile, survey: Survey, advice: str | None = None, known: Iterable[Model] = ()
) -> None:
    """Stop if the map's marks show that some plots of the survey trained its model.

    `known` are models whose plots are left out.
    """
    rows, _ = kept_rows(survey.outside_sample())
    plots = survey.lon[rows], survey.lat[rows], survey.observed[rows]
    marks = source.plot_marks - {marks_of(model) for model in known}
    if count := max((count_marked(one, *plots) for one in marks), default=0):
        advice = advice or (GIVE_MODEL if source.facts else GIVE_OWN_MAP)
        raise SettingError(
            f"About {count:,} of these {len(rows):,} plots are not independent of {source.path}. "
            f"They seem to have trained it. {advice}"
        )
