"""A model, or a comparison, in words and plain tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from gee_agb.errors import listing
from gee_agb.models.model import Model
from gee_agb.models.scores import Scores
from gee_agb.text import aligned

_HEADINGS = {
    "n": "n",
    "r2": "R²",
    "adjusted_r2": "adj. R²",
    "rmse": "RMSE",
    "relative_rmse": "RMSE %",
    "normalised_rmse": "NRMSE %",
    "mae": "MAE",
    "bias": "bias",
}
_NO_R2 = {"r2": None, "adjusted_r2": None}
_SHOWN_FEATURES = 10


def summarise(model: Model) -> str:
    validation = model.validation
    unit = f" ({model.unit})" if model.unit else ""
    overall = {"all plots": validation, "mean only": validation.baseline}
    groups = {
        # R² says nothing within a narrow range of the target.
        f"{column} {name}": scores.model_copy(update=_NO_R2 if column == model.target else {})
        for column, named in validation.by.items()
        for name, scores in named.items()
    }
    sections = [
        f"Model: {model.family} of {model.target}{unit}, from {listing(model.features)}.\n"
        f"{_settings(model.parameters)}.",
        f"Held-out scores, by {validation.description}:\n" + _scores(overall | groups),
        _comparison(model),
        _groups(model),
        _features(model),
        _family_table(model),
        "\n".join(_remarks(model)),
    ]
    return "\n\n".join(filter(None, sections))


def as_table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Rows that share their keys, as aligned text."""
    headings = [_HEADINGS.get(key, key) for key in rows[0]]
    cells = [[_cell(key, row[key]) for key in rows[0]] for row in rows]
    names = [column for column, first in enumerate(rows[0].values()) if isinstance(first, str)]
    return "\n".join(f"  {line}" for line in aligned([headings, *cells], names))


def _cell(key: str, value: Any) -> str:
    if value is None or value != value:
        return "-"
    if not isinstance(value, float):
        return str(value)
    if key.endswith("r2"):
        return f"{value:.3f}"
    if key == "bias":
        value = round(value, 6) + 0.0
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _scores(named: Mapping[str, Scores]) -> str:
    return as_table(
        [{"": name} | {key: getattr(one, key) for key in _HEADINGS} for name, one in named.items()]
    )


def _settings(parameters: Mapping[str, Any]) -> str:
    plain = parameters.get("weights", parameters)
    shown = {key: one for key, one in plain.items() if isinstance(one, int | float | str)}
    text = ", ".join(f"{key} {_cell(key, one)}" for key, one in shown.items()) or "none to tune"
    return f"{'Settings' if plain is parameters else 'Weights'}: {text}"


def _comparison(model: Model) -> str:
    if len(model.comparison) < 2:
        return ""
    return "On the same folds:\n" + _scores({one.model: one.scores for one in model.comparison})


def group_rows(model: Model) -> list[dict[str, Any]]:
    """What each group of features gained, if the model weighed several."""
    return [
        {
            "group": one["group"],
            "features": len(one["features"]),
            "RMSE fell by %": round(one["gain_percent"], 1) + 0.0,
            "in the model": "yes" if one["kept"] else "no",
            "kept in % of folds": round(
                100 * max(model.selected[name] for name in one["features"])
            ),
        }
        for one in model.diagnostics.get("groups", ())
    ]


def _groups(model: Model) -> str:
    if not (rows := group_rows(model)):
        return ""
    text = (
        "Groups of features. Each was added to the kept groups above it, and tested in a quick "
        "model:\n"
    )
    text += as_table(rows)
    if narrow := model.parameters.get("narrow"):
        text += f"\nA model of the first group alone has {narrow['share']:.0%} of the weight."
    return text


def _features(model: Model) -> str:
    names = sorted(model.importance, key=model.importance.__getitem__, reverse=True)
    error = model.validation.rmse**2 or 1.0
    rows = [
        {
            "": name,
            "error rise %": round(100 * model.importance[name] / error, 1),
            "kept in % of folds": round(100 * model.selected.get(name, 1)),
        }
        for name in names[:_SHOWN_FEATURES]
    ]
    title = "Most important features, by the rise in squared error when each is shuffled:"
    return f"{title}\n{as_table(rows)}"


def _family_table(model: Model) -> str:
    about, fitted = model.diagnostics, model.fitted_target
    if "equation" in about:
        return "\n".join([model.equations[0], as_table(about["terms"]), *model.equations[1:]])
    if "coefficients" in about:
        return "Local coefficients at the plots:\n" + as_table(about["coefficients"])
    if "variograms" in model.parameters:
        return f"Variograms of {fitted}:\n" + as_table(model.parameters["variograms"])
    return ""


def _remarks(model: Model) -> list[str]:
    remarks, validation = [], model.validation
    if transform := model.fitted.pooled.transform:
        remarks.append(f"Transform: power {transform.power:g}, after adding {transform.shift:.4g}.")
    if factor := model.footprint_factor:
        remarks.append(f"The footprints' values were multiplied by {factor:.3f} to fit the plots.")
    if model.fitted.strata:
        own = listing(stratum.name for stratum in model.fitted.by_stratum) or "none"
        remarks.append(f"Strata with their own model: {own}. The others use the pooled model.")
    if validation.coverage is not None:
        remarks.append(
            f"The 90% interval contained {validation.coverage:.0%} of the held-out plots."
        )
    local = [one for one in model.comparison if not (one.eligible or one.runs_on_server)]
    if model.runs_on_server and local:
        best = min(local, key=lambda one: one.scores.rmse)
        remarks.append(
            "This model runs on Earth Engine. The best model that cannot run there (--model "
            f"{best.model}) has RMSE {best.scores.rmse:.4g} against {validation.rmse:.4g}. To map "
            "with that model, use --via tiles."
        )
    if not validation.has_skill:
        remarks.append("This model has no skill. It is not clearly better than the plots' mean.")
    return remarks
