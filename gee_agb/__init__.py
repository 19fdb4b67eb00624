"""Forest biomass and stock volume maps from field plots, on Earth Engine or local rasters.

Each command is one function here, whose keywords are the command's settings:

    table = gee_agb.sample("plots.csv", region="hunan", plot_side=25)
    model = gee_agb.train(table)
    gee_agb.make_map(model, to_asset="hunan-map", out="map.tif")
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0.dev0"

# Imported on first use, so that `import gee_agb` and `gee-agb --help` stay quick.
# Editors read __init__.pyi instead, which scripts/api_stub.py writes.
_MODULES = {
    "api.model": ("Model",),
    "engines.earthengine.account": ("Account",),
    "errors": (
        *("AgbError", "ArgumentError", "ModelError", "NoImagery", "OutputError"),
        *("PlotError", "ServiceError", "SettingError", "SourceError"),
    ),
    "features.stack": ("Stack",),
    "mapping.exporter": ("ExportStatus",),
    "mapping.result": ("RasterResult",),
    "models.model": ("load_model",),
    "sampling.table": ("SampleTable",),
    "steps.change": ("make_change",),
    "steps.demo": ("DemoResult", "demo"),
    "steps.doctor": ("Finding", "auth", "doctor"),
    "steps.explore": ("explore",),
    "steps.exports": ("delete_trees", "tasks"),
    "steps.fetch": ("fetch",),
    "steps.map": ("make_map",),
    "steps.models": ("compare", "predict", "train"),
    "steps.notebook": ("ee_image", "preview"),
    "steps.plan": ("plan_survey",),
    "steps.plots": ("CleanPlots", "clean_plots"),
    "steps.rasters": ("composite", "list_features", "make_features"),
    "steps.report": ("Report", "make_report"),
    "steps.sample": ("sample",),
    "steps.study": ("StudyResult", "init", "run"),
    "steps.totals": ("make_totals",),
    "steps.validate": ("validate",),
    "totals.change.result": ("Change",),
    "totals.planning.plan": ("SurveyPlan",),
    "totals.result": ("Totals",),
    "totals.validation": ("MapValidation",),
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'gee_agb' has no attribute '{name}'")
    found = getattr(import_module(f"gee_agb.{_MODULE_OF[name]}"), name)
    if not isinstance(found, type):
        found = import_module("gee_agb.api.calls").public(found)
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    return __all__
