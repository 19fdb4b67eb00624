"""What the methods say of the lidar footprints that helped to train a model."""

from collections import Counter
from collections.abc import Iterator

from gee_agb.models.design import OF_FOOTPRINT
from gee_agb.models.model import Model
from gee_agb.report.notes import counted_reasons
from gee_agb.report.words import joined
from gee_agb.text import counted

GEDI, GLAS = "gedi", "glas"  # `plots` starts each footprint's id with one of these
NAMES = {GEDI: "GEDI footprint", GLAS: "ICESat GLAS footprint", "": "lidar footprint"}
CREDITS = {GEDI: "GEDI L4A data courtesy of NASA.", GLAS: "ICESat GLAS data courtesy of NASA."}


def _counts(model: Model) -> Counter[str]:
    """Footprints by their sensor, which is "" if it is not known."""
    rows = zip(model.plot_ids, model.plots["is_plot"], strict=True)
    starts = (name.partition("-")[0] for name, is_plot in rows if not is_plot)
    return Counter(start if start in NAMES else "" for start in starts)


def methods(model: Model) -> Iterator[str]:
    if not (counts := _counts(model)):
        return
    footprints = joined([counted(count, NAMES[sensor]) for sensor, count in counts.items()])
    yield f"The model was also trained on {footprints}."
    rejected = {
        why.removeprefix(OF_FOOTPRINT): count
        for why, count in model.left_out.items()
        if why.startswith(OF_FOOTPRINT)
    }
    if rejected:
        more = counted(sum(rejected.values()), "more footprint")
        yield f"The analysis left out {more}: {counted_reasons(rejected)}."
    if GEDI in counts:
        yield "The biomass of a GEDI footprint was taken from the Level 4A product."
    if GLAS in counts:
        yield (
            "The value of a GLAS footprint was estimated in two stages. First, its canopy height "
            "was calculated from the waveform's extent and the slope of the ground. Second, that "
            "height was converted with a curve. Both stages were fitted to the field plots that "
            "lay in footprints."
        )
    if factor := model.footprint_factor:
        yield f"The footprints' values were multiplied by {factor:.2f} to agree with the plots."
    yield "No footprint was used to score the model or to correct the map."


def on_validation(model: Model) -> Iterator[str]:
    if GLAS in _counts(model):
        yield (
            "However, the values of the GLAS footprints were fitted to the field plots before "
            "the folds were made, so the scores may be slightly too good."
        )


def credits(model: Model) -> list[str]:
    return [CREDITS[sensor] for sensor in _counts(model) if sensor in CREDITS]
