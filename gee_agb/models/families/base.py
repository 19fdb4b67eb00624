"""What a family of models offers."""

from typing import Any, NamedTuple, Protocol

from gee_agb.models.predictors import Single
from gee_agb.models.rows import Rows
from gee_agb.models.settings import TrainSettings
from gee_agb.models.stored import Floats

Parameters = dict[str, Any]


class Tuned(NamedTuple):
    parameters: Parameters  # plain data: all that `fit` needs
    held_out: Floats  # for each of `rows.scored` at least, a prediction made without its unit


class Family(Protocol):
    """A family may also have `describe(rows, parameters, predictor)`, giving its diagnostics."""

    def tune(self, rows: Rows, settings: TrainSettings) -> Tuned: ...

    def fit(self, rows: Rows, parameters: Parameters) -> Single: ...
