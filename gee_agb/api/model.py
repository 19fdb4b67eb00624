"""The public face of a model. The record behind it is in `models/model.py`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd
from numpy.typing import ArrayLike
from pydantic import BaseModel

from gee_agb.api.wording import in_python, speaking_python
from gee_agb.display import card
from gee_agb.features.stack import Stack
from gee_agb.files import PathLike
from gee_agb.geo.grid import Indices, Pixels
from gee_agb.models import model as records
from gee_agb.models.scores import Compared, Validation
from gee_agb.models.summary import summarise

if TYPE_CHECKING:
    from gee_agb.features.layers import Layer
    from gee_agb.sampling.table import TableSource


class Model:
    """A trained model. `train` and `load_model` give one.

    Attributes:
        target: The name of what it predicts.
        unit: The unit of the target.
        family: The kind of model, such as "rf".
        features: The names of the features that a prediction needs.
        validation: The scores on held-out plots, such as `.rmse`, `.r2` and `.bias`.
        comparison: The scores of each family that was tried.
        importance: For each feature, the rise in held-out squared error when it is shuffled.
        selected: For each feature that was offered, the share of folds that kept it.
        parameters: The tuned settings.
        diagnostics: The figures that are particular to the family.
        equations: The equations of a linear model.
        training: A DataFrame of the plots, with each one's `fold` and `held_out` prediction.
        left_out: How many rows of the table were not used, by reason.
        settings: The settings that were given to `train`.
        stack: How the features were made, if `sample` made the table.
        runs_on_server: Whether Earth Engine can run the model.
        coefficient_names: The names of a GWR's local coefficients.
    """

    target: str
    unit: str | None
    family: str
    features: tuple[str, ...]
    validation: Validation
    comparison: tuple[Compared, ...]
    importance: dict[str, float]
    selected: dict[str, float]
    parameters: dict[str, Any]
    diagnostics: dict[str, Any]
    equations: list[str]
    training: pd.DataFrame
    left_out: dict[str, int]
    settings: dict[str, Any]
    stack: Stack | None
    runs_on_server: bool
    coefficient_names: tuple[str, ...]

    def __init__(self, record: records.Model) -> None:
        vars(self)["_as_made"] = record

    def predict(self, frame: "TableSource", **settings: Any) -> pd.DataFrame:
        """The rows of a table, with `prediction` and its 90% interval, `lower` to `upper`.

        The settings are those of `gee_agb.predict`.
        """
        import gee_agb

        return gee_agb.predict(self, frame, **settings)

    def save(self, path: PathLike) -> None:
        """Write the model as an .agb file, which `load_model` opens."""
        with speaking_python({}):
            self._record.save(path)

    def summary(self) -> str:
        """The scores and the most important features, as `gee-agb train` prints them."""
        return in_python(summarise(self._record))

    def predict_pixels(
        self, values: ArrayLike, lon: ArrayLike | None = None, lat: ArrayLike | None = None
    ) -> Pixels:
        """A prediction for each column of an array that is shaped (features, pixels)."""
        return self._record.predict_pixels(values, lon, lat)

    def bounds(self, prediction: ArrayLike) -> tuple[Pixels, Pixels]:
        """The lower and upper ends of the 90% prediction interval."""
        return self._record.bounds(prediction)

    def coefficients(self, lon: ArrayLike, lat: ArrayLike) -> Pixels:
        """A GWR's local coefficients, shaped (coefficients, points)."""
        return self._record.coefficients(lon, lat)

    def as_layers(self, features: Mapping[str, "Layer"]) -> dict[str, "Layer"]:
        """`prediction`, `lower` and `upper` as formulas, for a model that `runs_on_server`."""
        return self._record.as_layers(features)

    def refit(self, rows: Indices, seed: int = 0) -> "Model":
        """The model fitted to these rows of `training`, with the same selection and tuning."""
        return Model(self._record.refit(rows, seed))

    def digest(self) -> str:
        """A hash of the contents. A map knows its model by it."""
        return self._record.digest()

    @property
    def _record(self) -> records.Model:
        record: records.Model = vars(self)["_as_made"]
        return record

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or hasattr(BaseModel, name):
            raise AttributeError(f"'Model' object has no attribute '{name}'")
        return getattr(self._record, name)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A model cannot be changed. Train another one.")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *Model.__annotations__]

    def __repr__(self) -> str:
        return repr(self._record)

    def _repr_html_(self) -> str:
        return card(f"Model of {self.target}", self.summary())
