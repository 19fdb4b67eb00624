"""The `demo` step: the whole job on a simulated landscape."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gee_agb.display import displayed
from gee_agb.errors import OutputError
from gee_agb.files import PathLike, staged
from gee_agb.models.model import Model, load_model
from gee_agb.report.raster_picture import draw_demo
from gee_agb.steps.rasters import composite
from gee_agb.steps.simulation import Landscape
from gee_agb.steps.study import StudyResult, run

log = logging.getLogger(__name__)

STUDY = """\
# The demo's study. All that it names is simulated, not real data.
# Edit it and `gee-agb run` it again: only the steps that the edit affects are redone.

title = "A simulated forest"
remark = "Simulated by gee-agb's demo. None of this is real data."
place = "a simulated landscape"
credit = "The plots and scenes are simulated. Real scenes would need the credit that follows."
out = "results"

plots = "simulated/plots.csv"
scenes = "simulated/scenes"
raster = ["simulated/elevation.tif"]
features = "*,slope,nir_glcm_contrast_5"

model = "rf"
score_by = ["type", "elevation"]

mask = "simulated/forest_type.tif"
mask_values = [1, 2, 3]
design = "random"
zones = "simulated/forest_type.tif"
zone_names = ["0=not forest", "1=broadleaf", "2=conifer", "3=bamboo"]
"""
YEARS = (2017, 2021)
TWO_YEARS = f"""
# The plots were measured in both years. One model maps each, and the two maps are compared.
years = {list(YEARS)}
"""


@displayed("Demo, on simulated data")
@dataclass(frozen=True)
class DemoResult:
    study: StudyResult
    model: Model
    picture: Path
    true_total_mg: float  # or the true net change

    def __str__(self) -> str:
        return f"{self.study}\nThe true figure is {self.true_total_mg:,.0f} Mg."


def demo(out: PathLike = "demo", *, seed: int = 0, change: bool = False) -> DemoResult:
    """Simulate plots and cloudy scenes in a folder, and run a study of them to its report.

    With `change`, the forest grows and is partly cleared, and the study is of two years.
    """
    folder = Path(out)
    data, study = folder / "simulated", folder / "study.toml"
    if folder.is_dir() and any(folder.iterdir()) and not data.is_dir():
        raise OutputError(
            f"{folder} holds other files, which the demo could overwrite. Use another --out."
        )
    # The scenes of one kind of demo would be taken for more scenes of the other.
    if data.is_dir() and (data / "true_change.tif").exists() != change:
        raise OutputError(f"{folder} holds another kind of demo. Use another --out.")
    if change:
        return _demo_of_change(folder, seed)
    log.info("Simulating a landscape, 8 cloudy scenes and 300 plots in %s.", data)
    land = Landscape.simulate(seed=seed)
    land.write(data)
    with staged(study) as temporary:
        temporary.write_text(STUDY, encoding="utf-8")
    result = run(study)
    log.info("composite:")
    composite(scenes=data / "scenes", out=result.folder / "composite.tif")
    model, picture = load_model(result.folder / "model.agb"), folder / "demo.png"
    draw_demo(min((data / "scenes").glob("*.tif")), result.folder, model, land.agb_mg_ha, picture)
    return DemoResult(result, model, picture, land.total_mg)


def _demo_of_change(folder: Path, seed: int) -> DemoResult:
    from gee_agb.report.change_pictures import draw_demo_of_change

    data, study, picture = folder / "simulated", folder / "study.toml", folder / "demo.png"
    log.info("Simulating a landscape, with scenes and 300 plots of %d and %d, in %s.", *YEARS, data)
    before = replace(Landscape.simulate(seed=seed), year=YEARS[0])
    after = before.later(YEARS[1] - YEARS[0])
    before.write_with(after, data)
    with staged(study) as temporary:
        temporary.write_text(STUDY + TWO_YEARS, encoding="utf-8")
    result = run(study)
    truth = np.where(before.forest_type > 0, after.agb_mg_ha - before.agb_mg_ha, np.nan)
    draw_demo_of_change(result.folder, YEARS, truth, picture)
    model = load_model(result.folder / "model.agb")
    return DemoResult(result, model, picture, after.total_mg - before.total_mg)
