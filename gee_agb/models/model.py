"""A trained model: what predicts, what it was trained on, and how well it did; and its file."""

import hashlib
import json
import lzma
import zipfile
import zlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import ValidationError, model_validator

from gee_agb.errors import ModelError
from gee_agb.features.layers import Layer
from gee_agb.features.stack import Stack
from gee_agb.files import PathLike
from gee_agb.geo.grid import Indices, Pixels
from gee_agb.models import archive
from gee_agb.models.arrays import Array, Floats, place_of, require
from gee_agb.models.data import TrainingData
from gee_agb.models.design import PlotDesign
from gee_agb.models.fitted import Fitted, Interval
from gee_agb.models.predictors import Gwr, Unconverted, cannot_save
from gee_agb.models.scores import Compared, Validation
from gee_agb.stored import Frozen, added
from gee_agb.tables.units import quantity_in
from gee_agb.text import counted

BATCH_VALUES = 2**21  # pixels times columns at once, which bounds the memory used

# What zipfile, json and NumPy's header parser raise for bytes that are not what they claim.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, TokenError),
    *(EOFError, KeyError, OSError, RuntimeError, SyntaxError, ValueError),
)


class Model(Frozen):
    """What `train` gives, and `predict` and `make_map` take."""

    format: Literal[1] = 1
    target: str
    unit: str | None
    features: tuple[str, ...]  # exactly what a prediction needs
    classes: tuple[str, ...]  # the features that hold class codes
    labels: dict[str, tuple[str, ...]]  # for classes that came as text; code 1 is the first
    stack: Stack | None
    fitted: Fitted
    interval: Interval
    validation: Validation
    comparison: tuple[Compared, ...]
    importance: dict[str, float]  # the rise in held-out squared error when a feature is shuffled
    selected: dict[str, float]  # for every feature offered, the share of folds that kept it
    left_out: dict[str, int]  # rows of the table, by reason
    settings: dict[str, Any]  # as given to `train`
    versions: dict[str, str]
    plot_ids: tuple[str, ...]
    plots: dict[Literal["lon", "lat", "y", "group", "fold", "held_out", "is_plot"], Array]
    values: Array  # (features, plots)
    design: PlotDesign | None = added(None)
    # What the footprints' values were multiplied by. None if they were not calibrated.
    footprint_factor: float | None = added(None)
    # A map knows its model by the digest of these, which no later version may write another way.
    _as_stored: archive.Contents | None = None

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        require(sorted(self.features) == sorted(self.fitted.features), "features are missing")
        # Plots are brought to Mg/ha or m3/ha as they are read, so no model has another such unit.
        require(quantity_in(self.unit).factor == 1, f"its values cannot be in {self.unit}")
        shapes = [array.shape for array in self.plots.values()]
        more = [array.shape for array in self.design.arrays] if self.design else []
        require(
            shapes + more == [(len(self.plot_ids),)] * (7 + len(more))
            and self.values.shape == (len(self.features), len(self.plot_ids))
            and len(self.plot_ids) > 0,
            "the training plots are cut short",
        )
        return self

    def __repr__(self) -> str:
        about = f"{counted(len(self.features), 'feature')}, RMSE {self.validation.rmse:.4g}"
        return f"<Model: {self.family} of {self.target}, {about}>"

    __str__ = __repr__

    @property
    def family(self) -> str:
        return self.fitted.family

    @property
    def parameters(self) -> dict[str, Any]:
        """The tuned settings. With strata, those of the pooled model."""
        return self.fitted.pooled.parameters

    @property
    def fitted_target(self) -> str:
        """The name of the target on the scale that was fitted, as the diagnostics give it."""
        return f"transformed {self.target}" if self.fitted.pooled.transform else self.target

    @property
    def diagnostics(self) -> dict[str, Any]:
        return self.fitted.pooled.diagnostics

    @property
    def equations(self) -> list[str]:
        """A linear model's equation, then that of each stratum with a model of its own."""
        own = {f"For {one.name}: ": one.submodel for one in self.fitted.by_stratum}
        submodels = {"Pooled: " if own else "": self.fitted.pooled} | own
        return [
            f"{label}{self.fitted_target} = {submodel.diagnostics['equation']}"
            for label, submodel in submodels.items()
            if "equation" in submodel.diagnostics
        ]

    @property
    def needs_location(self) -> bool:
        return self.fitted.needs_location

    @property
    def runs_on_server(self) -> bool:
        return self.fitted.runs_on_server

    @property
    def training(self) -> pd.DataFrame:
        """One row a plot. `held_out` is NaN for footprints, and for plots never held out."""
        plots = self.plots
        first = {"plot_id": self.plot_ids, "lon": plots["lon"], "lat": plots["lat"]}
        last: dict[str, Any] = {name: plots[name] for name in ("group", "fold", "held_out")}
        kind = {"kind": np.where(plots["is_plot"], "plot", "footprint")}
        theirs = {self.target: plots["y"]} | dict(zip(self.features, self.values, strict=True))
        # If a feature is called `group`, say, it keeps that name and our column gets a `_`.
        last = {name + "_" * (name in theirs): one for name, one in (last | kind).items()}
        return pd.DataFrame(first | theirs | last)

    def predict_pixels(
        self, values: ArrayLike, lon: ArrayLike | None = None, lat: ArrayLike | None = None
    ) -> Pixels:
        """A prediction for each column of `values`, shaped (features, pixels); NaN for a gap.

        Threads may share a model, and a pixel's result does not depend on its batch.
        """
        values = np.asarray(values, np.float32)
        if values.ndim != 2 or len(values) != len(self.features):
            raise ModelError(f"Expected {len(self.features)} rows of features, not {values.shape}.")
        count = values.shape[1]
        degrees = _degrees(lon, lat, count) if self.needs_location else None
        predicted = np.empty(count, np.float32)
        for batch in self._batches(count):
            given = values[:, batch]
            is_whole = np.isfinite(given).all(axis=0)
            if not is_whole.any():
                predicted[batch] = np.nan
                continue
            if not is_whole.all():  # a real pixel fills each gap: a user's estimator may refuse 0
                given = np.where(is_whole, given, given[:, [is_whole.argmax()]])
            features = dict(zip(self.features, given, strict=True))
            nowhere = np.empty((len(predicted[batch]), 0))
            place = nowhere if degrees is None else place_of(degrees[0][batch], degrees[1][batch])
            predicted[batch] = np.where(is_whole, self.fitted.predict(features, place), np.nan)
        return predicted

    def bounds(self, prediction: ArrayLike) -> tuple[Pixels, Pixels]:
        """The 90% prediction interval of a plot."""
        lower, upper = self.interval.bounds(np.asarray(prediction, np.float32))
        return lower.astype(np.float32), upper.astype(np.float32)

    def as_layers(self, features: Mapping[str, Layer]) -> dict[str, Layer]:
        """`prediction`, `lower` and `upper` as formulas, for a model that `runs_on_server`."""
        prediction = self.fitted.as_layer(features)
        return {"prediction": prediction} | self.interval.as_layers(prediction)

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        """The bands of a GWR's coefficient maps. With strata, they are the pooled model's."""
        pooled = self.fitted.pooled
        names = ("intercept", *(column.name for column in pooled.columns))
        return names if isinstance(pooled.predictor, Gwr) else ()

    def coefficients(self, lon: ArrayLike, lat: ArrayLike) -> Pixels:
        """(coefficients, points), on the scale that the target was fitted on."""
        east, north = _degrees(lon, lat, np.size(lon))
        local = np.empty((len(self.coefficient_names), len(east)), np.float32)
        if isinstance(gwr := self.fitted.pooled.predictor, Gwr):
            for batch in self._batches(len(east)):
                local[:, batch] = gwr.coefficients(place_of(east[batch], north[batch]))
        return local

    @property
    def fitted_values(self) -> Floats:
        """The target as it was fitted, with the footprints' values calibrated."""
        return self.plots["y"] * np.where(self.plots["is_plot"], 1, self.footprint_factor or 1)

    def training_data(self) -> TrainingData:
        return TrainingData(
            features=dict(zip(self.features, self.values, strict=True)),
            candidates=self.features,
            y=self.plots["y"],
            place=place_of(self.plots["lon"], self.plots["lat"]),
            groups=self.plots["group"],
            is_plot=self.plots["is_plot"],
            classes=frozenset(self.classes),
        )

    def refit(self, rows: Indices, seed: int = 0) -> "Model":
        """The model fitted to these rows of `training`, which may repeat, as for a bootstrap.

        Footprints are calibrated again, to the plots among those rows. Selection, tuning and
        corrections stay as they are, and so does all else that it reports.
        """
        from gee_agb.models.calibration import calibrated
        from gee_agb.models.procedure import refit

        data = self.training_data().take(rows)
        data = data if self.footprint_factor is None else calibrated(data)
        return self.model_copy(update={"fitted": refit(self.fitted, data, seed)})

    def without_plots(self, keep_features: bool = False) -> "Model":
        """A copy that predicts the same, for another machine. It cannot be saved."""
        needed = ("fold",) if keep_features else ()
        plots = {key: one for key, one in self.plots.items() if key in needed}
        values = self.values if keep_features else self.values[:, :0]
        return self.model_copy(update={"plot_ids": (), "plots": plots, "values": values})

    def digest(self) -> str:
        hashed = hashlib.sha256()
        for _, content in archive.members(self._as_stored or archive.dump(self)):
            hashed.update(content)
        return hashed.hexdigest()

    def save(self, path: PathLike) -> None:
        for submodel in self.fitted.submodels:
            if isinstance(submodel.predictor, Unconverted):
                raise cannot_save(submodel.predictor.name)
        archive.write(self._as_stored or archive.dump(self), path)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        copy._as_stored = None
        return copy

    @cached_property
    def _batch_size(self) -> int:
        return max(4096, BATCH_VALUES // max(8, *(len(p.columns) for p in self.fitted.submodels)))

    def _batches(self, count: int) -> list[slice]:
        return [slice(at, at + self._batch_size) for at in range(0, count, self._batch_size)]


def _degrees(lon: ArrayLike | None, lat: ArrayLike | None, count: int) -> tuple[Floats, Floats]:
    if lon is not None and lat is not None:
        east, north = np.ravel(lon), np.ravel(lat)
        if len(east) == len(north) == count and np.isfinite([east, north]).all():
            return east, north
    raise ModelError("This model needs the longitude and latitude of every point.")


FORMAT = Model.model_fields["format"].default


def load_model(path: PathLike) -> Model:
    """Open a model file. No code in it is run."""
    path = Path(path)
    if not path.is_file():
        raise ModelError(f"There is no model file {path}. `gee-agb train` makes one.")
    try:
        text, arrays = archive.read(path)
        record = json.loads(text)
        version = record.get("format") if isinstance(record, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise ModelError(
                f"{path} is in format {version}, from a newer gee-agb. Upgrade gee-agb to open it."
            )
        model = Model.model_validate(record, context=arrays)
        model._as_stored = text, arrays
        return model
    except PermissionError:
        raise ModelError(
            f"You do not have permission to read {path}. Check its permissions."
        ) from None
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))[:80]}: {first['msg']}".removeprefix(": ")
    except _DAMAGE as error:
        fault = str(error).strip('"')[:200]
    raise ModelError(
        f"{path} is damaged, or is not a gee-agb model ({fault}). Copy it again, or train the "
        "model again."
    )


def as_model(model: Model | PathLike) -> Model:
    """Every step takes a model or the path of one, or the public `Model` that holds one."""
    model = getattr(model, "_as_made", model)
    return model if isinstance(model, Model) else load_model(model)
