"""Forest biomass and stock volume maps from field plots, on Earth Engine or local rasters.

Each command is one function here, whose keywords are the command's settings:

    table = gee_agb.sample("plots.csv", region="hunan", plot_side=25)
    model = gee_agb.train(table)
    gee_agb.make_map(model, to_asset="hunan-map", out="map.tif")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Imported on first use, so that `import gee_agb` and `gee-agb --help` stay quick.
_MODULES = {
    "errors": ("AgbError",),
    "features.stack": ("Stack",),
    "mapping.result": ("RasterResult",),
    "models.model": ("Model", "load_model"),
    "sampling.table": ("SampleTable",),
    "steps.change": ("make_change",),
    "steps.demo": ("demo",),
    "steps.doctor": ("auth", "doctor"),
    "steps.exports": ("delete_trees", "fetch", "tasks"),
    "steps.map": ("make_map",),
    "steps.models": ("compare", "predict", "train"),
    "steps.notebook": ("ee_image", "preview"),
    "steps.plan": ("plan_survey",),
    "steps.plots": ("clean_plots",),
    "steps.rasters": ("composite", "list_features", "make_features"),
    "steps.report": ("make_report",),
    "steps.sample": ("sample",),
    "steps.study": ("init", "run"),
    "steps.totals": ("make_totals",),
    "steps.validate": ("validate",),
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names}

if TYPE_CHECKING:
    from gee_agb.errors import AgbError as AgbError
    from gee_agb.features.stack import Stack as Stack
    from gee_agb.mapping.result import RasterResult as RasterResult
    from gee_agb.models.model import Model as Model
    from gee_agb.models.model import load_model as load_model
    from gee_agb.sampling.table import SampleTable as SampleTable
    from gee_agb.steps.change import make_change as make_change
    from gee_agb.steps.demo import demo as demo
    from gee_agb.steps.doctor import auth as auth
    from gee_agb.steps.doctor import doctor as doctor
    from gee_agb.steps.exports import delete_trees as delete_trees
    from gee_agb.steps.exports import fetch as fetch
    from gee_agb.steps.exports import tasks as tasks
    from gee_agb.steps.map import make_map as make_map
    from gee_agb.steps.models import compare as compare
    from gee_agb.steps.models import predict as predict
    from gee_agb.steps.models import train as train
    from gee_agb.steps.notebook import ee_image as ee_image
    from gee_agb.steps.notebook import preview as preview
    from gee_agb.steps.plan import plan_survey as plan_survey
    from gee_agb.steps.plots import clean_plots as clean_plots
    from gee_agb.steps.rasters import composite as composite
    from gee_agb.steps.rasters import list_features as list_features
    from gee_agb.steps.rasters import make_features as make_features
    from gee_agb.steps.report import make_report as make_report
    from gee_agb.steps.sample import sample as sample
    from gee_agb.steps.study import init as init
    from gee_agb.steps.study import run as run
    from gee_agb.steps.totals import make_totals as make_totals
    from gee_agb.steps.validate import validate as validate


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'gee_agb' has no attribute '{name}'")
    return getattr(import_module(f"gee_agb.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULE_OF)
