"""What a map from embeddings and terrain alone would lose in accuracy, and save on Earth Engine."""

from dataclasses import dataclass
from typing import Any

from gee_agb.engines.earthengine.cost import FREE_HOURS, Cost, Work
from gee_agb.models.feature_groups import CHEAP_BLEND, cheap_features, feature_groups
from gee_agb.models.model import Model
from gee_agb.models.summary import as_table


@dataclass(frozen=True)
class Choice:
    features: tuple[str, ...]
    rmse: float
    cost: Cost | None  # of a map of the table's region, if it was sampled on Earth Engine

    def as_dict(self) -> dict[str, Any]:
        cost = self.cost.as_dict() if self.cost else {}
        return {"features": self.features, "rmse": self.rmse} | cost


@dataclass(frozen=True)
class CheapMap:
    full: Choice
    cheap: Choice

    @classmethod
    def beside(cls, model: Model) -> "CheapMap":
        """For a model whose `comparison` has the cheap blend."""
        scores, stack = {one.model: one.scores for one in model.comparison}, model.stack
        # A column that the user added to the table cannot be mapped, and has no cost.
        has_costs = stack and stack.is_on_server and {*model.selected} <= {*stack.features}

        def choice(features: tuple[str, ...], rmse: float) -> Choice:
            work = Work(stack.changed(features=features)) if stack and has_costs else None
            return Choice(features, rmse, work.of_raster(requests=1) if work else None)

        return cls(
            full=choice(model.features, model.validation.rmse),
            cheap=choice(cheap_features(feature_groups(model.selected)), scores[CHEAP_BLEND].rmse),
        )

    def as_dict(self) -> dict[str, Any]:
        return {"full": self.full.as_dict(), "cheap": self.cheap.as_dict()}

    def __str__(self) -> str:
        named = {"this model": self.full, "embeddings and terrain": self.cheap}
        rows = [
            {"": label, "rmse": one.rmse}
            | ({"likely cost of a map": one.cost.amount} if one.cost else {})
            for label, one in named.items()
        ]
        lines = ["A cheaper map needs no composite of imagery:", as_table(rows)]
        if self.full.cost:
            lines.append(
                f"These costs are for the table's region. {FREE_HOURS} hours a month are free."
            )
        lines.append(f'For that map, train again with --features "{_listed(self.cheap.features)}".')
        return "\n".join(lines)


def _listed(features: tuple[str, ...]) -> str:
    """As `--features` takes them, with a `*` for a whole set of our embeddings."""
    ours = {f"embedding_{number:02}" for number in range(64)}
    short = ["embedding_*" if name in ours else name for name in features]
    return ",".join(dict.fromkeys(short) if ours <= {*features} else features)
