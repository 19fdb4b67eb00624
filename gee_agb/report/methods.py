"""The methods section, in words that can be pasted into a paper. It says only what is recorded."""

from collections.abc import Iterator, Sequence

import numpy as np

from gee_agb import __version__
from gee_agb.features.stack import RADAR, Stack
from gee_agb.models.design import OF_FOOTPRINT
from gee_agb.models.model import Model
from gee_agb.plots.design import allometry_of, equation_columns
from gee_agb.plots.years import YEAR
from gee_agb.report import credits, lidar
from gee_agb.report.digits import Digits
from gee_agb.report.heading import during
from gee_agb.report.notes import counted_reasons, validation_text
from gee_agb.report.page import Paragraph, Section
from gee_agb.report.record import (
    file_name,
    is_refitted,
    layer_names,
    map_name,
    periods_text,
    pixel_size,
    system_name,
)
from gee_agb.report.sections import relative_rmse
from gee_agb.report.settings import ReportSettings
from gee_agb.report.words import (
    SELECTION_NAMES,
    family_name,
    family_of_map,
    feature_words,
    joined,
    mask_name,
    sensor_name,
    variogram_name,
    years_text,
)
from gee_agb.tables.units import CARBON, CO2E, quantity_in
from gee_agb.text import TARGET_NAMES, counted, percent
from gee_agb.totals.change.result import Change
from gee_agb.totals.result import Totals
from gee_agb.totals.summary import DESIGN_NAMES, level

MOST_NAMED = 15  # features

CLOUD_MASKS = {
    "cloud-score": "Cloud Score+",
    "qa60": "the QA60 band and a test of brightness",
    "msk-classi": "the scenes' own cloud masks and a test of brightness",
    "thresholds": "a test of brightness",
    "scl": "the scene classification layer",
    "qa-pixel": "the scenes' quality bands",
    "fmask": "the Fmask band",
}
TOPOGRAPHIC = {"cosine": "cosine correction", "c": "C correction", "scs+c": "SCS+C correction"}
ERRORS = {
    "sampling": "sampling",
    "equation": "the allometric equations",
    "area": "the area",
    "dates": "differences in date",
}
ROUTES = {
    "trees": "The fitted model was applied to every pixel on Google Earth Engine.",
    "smile": "The random forest was applied to every pixel on Google Earth Engine.",
    "tiles": "The fitted model was applied to every pixel.",
}

Sentences = Iterator[str]


def methods_section(
    model: Model | None,
    totals: Totals | None,
    settings: ReportSettings,
    estimator: Sentences | None = None,
    stacks: Sequence[Stack] = (),
    families: Sequence[str] = (),
    plots: Sentences | None = None,
) -> Section:
    """A change gives its own `estimator` and `plots`, and its maps' `stacks` and `families`."""
    trained_on = model.stack if model else None
    if not stacks:
        of_map = totals.manifest.stack if totals and totals.manifest else None
        stacks = [one for one in [of_map or trained_on] if one]
    parts = {
        "Field plots": [*(plots or _plots(model, totals)), *_left_out(model, totals)],
        "Equations": _equations(model, totals),
        "Lidar": lidar.methods(model) if model else (),
        "Imagery": _imagery(stacks, trained_on),
        "Model": _model(model, is_refitted(totals)) if model else _models_of_maps(families),
        "Validation": _validation(model) if model else (),
        "Map": _map(totals) if totals and not estimator else (),
        "Estimator": estimator or (_estimator(totals) if totals else ()),
        "Zones": _zones(totals) if totals else (),
        "Carbon": _carbon(totals) if totals else (),
        "Software": _software(stacks),
        "Data credits": [
            *_credits([*stacks, *filter(None, [trained_on])], totals, settings),
            *(lidar.credits(model) if model else ()),
        ],
    }
    paragraphs = [Paragraph(lead, " ".join(sentences)) for lead, sentences in parts.items()]
    return Section("Methods", [one for one in paragraphs if one.text])


def _quantity(model: Model | None, totals: Totals | None) -> str:
    target = model.target if model else totals.survey.target if totals and totals.survey else ""
    return TARGET_NAMES.get(target, target)


def plot_years(model: Model | None, totals: Totals | None) -> tuple[float, float] | None:
    """The first and last year in which the plots were measured."""
    if totals and totals.dates.plots_first and totals.dates.plots_last:
        return totals.dates.plots_first, totals.dates.plots_last
    if not (model and model.design and YEAR in model.design.numbers):
        return None
    years = model.design.numbers[YEAR][model.plots["is_plot"]]
    return (np.nanmin(years), np.nanmax(years)) if np.isfinite(years).any() else None


def ranged(values: np.ndarray, unit: str | None) -> str:
    digits = Digits.of_mean(unit, np.abs(values).mean())
    return (
        f"ranged from {digits.span(values.min(), values.max())}, with an unweighted mean of "
        f"{digits.amount(values.mean())}"
    )


def _plots(model: Model | None, totals: Totals | None) -> Sentences:
    survey = totals.survey if totals else None
    if model:
        is_used, values, ids = model.plots["is_plot"], model.plots["y"], np.array(model.plot_ids)
    elif totals and survey and (is_used := np.isfinite(totals.at_plots)).any():
        values, ids = survey.observed, survey.frame["plot_id"].to_numpy()
    else:
        return
    values, plots, years = values[is_used], len(set(ids[is_used])), plot_years(model, totals)
    visits = f" ({len(values):,} measurements)" * (plots < len(values))
    measured = f", measured {during(*years)}" if years else ""
    yield f"The study used {counted(plots, 'field plot')}{visits}{measured}."
    unit = model.unit if model else survey.unit if survey else None
    yield f"Their {_quantity(model, totals)} {ranged(values, unit)}."
    if totals and totals.inference:
        used = "all" if totals.plots == plots else f"{totals.plots:,}"
        yield f"The estimate used {used} of them, as {sample_text(totals)}."
    elif totals:
        yield "They were not treated as a probability sample."


def _left_out(model: Model | None, totals: Totals | None) -> Sentences:
    survey = totals.survey if totals else None
    lost = model.left_out if model else (survey and survey.dropped) or {}
    if lost := {why: count for why, count in lost.items() if not why.startswith(OF_FOOTPRINT)}:
        rows = counted(sum(lost.values()), "more row")
        yield f"The analysis left out {rows} of the plot table: {counted_reasons(lost)}."


def _is_clustered(totals: Totals) -> bool:
    return bool(totals.inference and totals.inference.clusters < (totals.plots or 0))


def sample_text(totals: Totals) -> str:
    inference = totals.inference
    assert inference
    text = f"a {DESIGN_NAMES[totals.settings.design]} sample"
    text += f" of {'all land' if inference.population == 'land' else 'the mapped area'}"
    parts = [f"{inference.clusters:,} clusters"] * _is_clustered(totals)
    parts += [f"{inference.strata:,} strata"] * (inference.strata > 1)
    parts += ["unequal weights"] * inference.is_weighted
    return f"{text}, with {joined(parts)}" if parts else text


def _equations(model: Model | None, totals: Totals | None) -> Sentences:
    survey = totals.survey if totals else None
    if not (model or survey):
        return
    named = model.stack.plots.allometry if model and model.stack else None
    if survey and not model:
        named = allometry_of(survey.frame)
    if named:
        yield f"Each tree's value was calculated with {named}."
        yield "Trees were summed by plot and expanded to one hectare."
    else:
        yield (
            "Plot values were taken as given in the plot table, which does not record how they "
            "were calculated."
        )
    if totals and survey and equation_columns(survey.frame):
        error = next(row for row in totals.budget if row.source == "equation")
        if error.included:
            yield f"The equations' standard error was taken as {percent(error.relative_error)}."


def _imagery(stacks: Sequence[Stack], trained_on: Stack | None) -> Sentences:
    if not stacks:
        return
    stack, recipe = stacks[0], stacks[0].recipe
    for name, series in (item for one in stacks for item in one.series.items()):
        products = sorted({scene.product for scene in series.scenes or ()}) or [series.sensor]
        scenes = counted(len(series.scenes or ()), f"{joined([*map(sensor_name, products)])} scene")
        kind = "radar" if name == RADAR else recipe.composite
        yield f"A {kind} composite of {periods_text(series.periods)} was made from {scenes}."
    if set(stack.series) - {RADAR}:
        if recipe.max_cloud is not None:
            yield f"Scenes with more than {recipe.max_cloud:g}% cloud were left out."
        if recipe.cloud_mask in CLOUD_MASKS:
            least = f" (at least {recipe.cloud_score:g})" * (recipe.cloud_mask == "cloud-score")
            yield f"Clouds were masked with {CLOUD_MASKS[recipe.cloud_mask]}{least}."
        if recipe.topographic in TOPOGRAPHIC:
            yield f"The shading of slopes was removed by the {TOPOGRAPHIC[recipe.topographic]}."
    if layers := list(dict.fromkeys(name for one in stacks for name in layer_names(one))):
        yield f"{'Other predictors' if stack.series else 'Predictors'} came from {joined(layers)}."
    if catalogue := credits.catalogue_name(stack):
        yield f"Public data were read from {catalogue}."
    if recipe.fills.keys() & set(stack.features):
        yield "Any gaps in the auxiliary layers were filled with their median at the plots."
    yield f"The pixels measure {pixel_size(stack.grid)}, in {system_name(stack.grid)}."
    if trained_on:
        yield from _at_the_plots(trained_on, stack)


def _at_the_plots(trained_on: Stack, mapped: Stack) -> Sentences:
    shape = trained_on.footprint
    ground = "taken from the pixel at its centre"
    if shape.radius_m:
        ground = f"averaged over a circle with a radius of {shape.radius_m:g} m"
    elif shape.side_m:
        ground = f"averaged over a square with sides of {shape.side_m:g} m"
    own = "averaged over its outline or, if it had none, " * shape.polygons
    yield f"Each plot's predictors were {own}{ground}."
    if trained_on.matched:
        yield "Each plot was matched with imagery of the year in which it was measured."
    elif (years := trained_on.imagery_years) and years != mapped.imagery_years:
        yield f"The model was trained on imagery of {years_text(*years)}."


def _models_of_maps(families: Sequence[str]) -> Sentences:
    if names := list(dict.fromkeys(map(family_name, families))):
        yield f"The maps' method of prediction was {', then '.join(names)}."


def _spatial_settings(model: Model) -> Sentences:
    tuned = model.parameters
    if model.family == "gwr" and "bandwidth" in tuned:
        kind, unit = ("an adaptive", "neighbours") if tuned["adaptive"] else ("a fixed", "m")
        size = f"{tuned['bandwidth']:,.0f} {unit}"
        yield f"It used {kind} {tuned['kernel']} kernel, with a bandwidth of {size}."
    if model.family == "cokriging" and "variogram" in tuned:
        yield (
            f"It used the {tuned['neighbours']} nearest plots, and a variogram with a range of "
            f"{tuned['range_m']:,.0f} m ({variogram_name(tuned['variogram'])} model)."
        )


def _predictors(model: Model) -> Sentences:
    names = sorted(model.features, key=lambda name: -model.importance.get(name, 0))
    labels = [feature_words(name, model.stack) or name for name in names[:MOST_NAMED]]
    which = "They were" if len(names) <= MOST_NAMED else f"The top {MOST_NAMED} were"
    yield f"The model used {counted(len(names), 'predictor')}."
    yield f"{which}, in order of importance: {'; '.join(labels)}."
    chosen_by = model.settings.get("select") or ()
    chosen_by = chosen_by.split(",") if isinstance(chosen_by, str) else chosen_by
    if (offered := len(model.selected)) > len(names):
        steps = [SELECTION_NAMES[name] for name in chosen_by if name in SELECTION_NAMES]
        steps += ["testing groups of them in inner folds"] * ("groups" in model.diagnostics)
        how = f" by {', then '.join(steps)}" if steps else ""
        yield f"These were selected from {offered:,} candidates{how}."


def _model(model: Model, is_refitted: bool) -> Sentences:
    if is_refitted:  # which has none of the model's own transform, strata or stretch
        yield "The method of prediction was a random forest, fitted by Google Earth Engine."
        yield from _predictors(model)
        yield (
            "The predictors and their order came from a model that was fitted to the same plots "
            f"outside Earth Engine ({family_name(model.family)})."
        )
        return
    method = family_name(model.family)
    if weights := model.parameters.get("weights"):
        members = [f"{family_name(name)}, {percent(one)}" for name, one in weights.items() if one]
        method = f"a weighted mean of {counted(len(members), 'model')} ({'; '.join(members)})"
    elif own_class := model.parameters.get("estimator"):
        method += f" ({own_class})"
    elif trees := model.parameters.get("trees"):
        method += f", with {counted(trees, 'tree')}"
    yield f"The method of prediction was {method}."
    yield from _spatial_settings(model)
    if narrow := model.parameters.get("narrow"):
        yield (
            "A second blend, of the first group of predictors alone, had "
            f"{percent(narrow['share'])} of the final weight."
        )
    yield from _predictors(model)
    rivals = [one.model for one in model.comparison if one.eligible and one.model != model.family]
    if rivals:
        others = joined([family_name(name) for name in rivals])
        yield f"The method was chosen over {others} by its cross-validated error."
    if transform := model.fitted.pooled.transform:
        scale = f"Box-Cox scale (λ = {transform.power:g})" if transform.power else "log scale"
        yield f"The model was fitted on a {scale}."
        if str(model.settings.get("smearing", True)).lower() != "false":
            yield "The bias of the back-transformation was corrected by smearing (Duan 1983)."
    if own := model.fitted.by_stratum:
        yield f"Separate models were fitted for the strata {joined([one.name for one in own])}."
        yield "Any other stratum used the model of all plots."
    if model.fitted.matching:
        yield "The map's values were stretched to match the distribution of the plots."


def _validation(model: Model) -> Sentences:
    scores = model.validation
    digits = Digits.of_mean(model.unit, scores.rmse)
    yield f"Accuracy was assessed by {validation_text(model)}."
    yield "Held-out plots took no part in selecting predictors, tuning or fitting."
    yield from lidar.on_validation(model)
    relative = relative_rmse(model, scores)
    share = "" if relative is None else f" ({relative:.1f}% of the mean)"
    r2 = [] if scores.r2 is None else [f"R² was {scores.r2:.2f}"]
    figures = [
        f"the root mean square error (RMSE) was {digits.amount(scores.rmse)}{share}",
        f"the bias (predicted minus observed) was {digits.amount(scores.bias)}",
    ]
    noun = "measurement" if len(set(model.plot_ids)) < len(model.plot_ids) else "plot"
    yield f"On {counted(scores.n, f'held-out {noun}')}, {joined(figures + r2)}."
    yield f"The plots' mean alone would give an RMSE of {digits.amount(scores.baseline.rmse)}."
    yield "The 90% prediction intervals were taken from the held-out errors of similar predictions."
    if scores.coverage is not None:
        yield f"They contained {percent(scores.coverage)} of the held-out plots."


def _map(totals: Totals) -> Sentences:
    if facts := totals.manifest.map if totals.manifest else None:
        method = f"The map's method of prediction was {family_name(family_of_map(facts))}."
        yield ROUTES[facts.route] if totals.model else method
    else:
        yield f"An existing map, {map_name(totals.map, totals.map_tiles)}, was used."
        yield f"Its pixels measure {pixel_size(totals.grid)}, in {system_name(totals.grid)}."
    if totals.mask:
        yield f"Forest was defined by {mask_name(totals.mask)}."
    elif not totals.is_masked:
        yield "No forest mask was applied."
    if totals.outside:
        yield (
            "Extrapolation was assessed by the area of applicability (Meyer and Pebesma 2021), at "
            f"{totals.outside.pixels:,} random pixels."
        )


def _estimator(totals: Totals) -> Sentences:
    yield "Each pixel was weighted by its area on the WGS84 ellipsoid."
    if totals.filled_total:
        yield "Forest with no prediction was counted at the mean of the rest."
    if totals.manifest and totals.manifest.map and totals.manifest.map.is_stretched:
        yield "The stretch of the map's values was removed before they were summed."
    if area := totals.forest_area:
        yield (
            f"The forest area was estimated from {area.points:,} reference points, stratified by "
            "the mask (Olofsson et al. 2014)."
        )
    if not totals.inference:
        yield "The result is that of the map alone, with no correction and no confidence interval."
        return
    if totals.method == "regression":
        yield (
            "The model-assisted regression estimator was used: a straight line was fitted from "
            "the map's values to the plots, and applied to the map's mean. The plots are assumed "
            "to have taken no part in making the map."
        )
    else:
        mean = "weighted mean" if totals.inference.is_weighted else "mean"
        unseen = "that plot's cluster" if _is_clustered(totals) else "that plot"
        yield (
            f"The model-assisted difference estimator was used: the plots' {mean} residual was "
            f"added to the map's mean. Each residual came from a model that was fitted without "
            f"{unseen}."
        )
    if totals.plot_size:
        excess = Digits.of_mean(totals.unit, totals.mean or 0).amount(totals.plot_size.excess)
        yield (
            "The model was fitted to plot means of the predictors, but was applied to single "
            f"pixels. At the plots, this changed the map's value by {excess} on average. That "
            "difference was added to each plot's held-out prediction."
        )
    if (growth := totals.settings.growth) is not None:
        yield f"Plots were brought to the year of the map at a net growth of {growth:g}% a year."
    yield from interval(totals)


def interval(totals: Totals) -> Sentences:
    assert totals.inference
    yield "The sampling variance was calculated from the residuals, following the survey's design."
    if totals.settings.design == "systematic":
        yield "The systematic sample was treated as a random one."
    yield f"The {level(totals)} confidence interval uses Student's t."
    rows = [row for row in totals.budget if row.source in ERRORS]
    included, absent = (
        joined([ERRORS[row.source] for row in rows if row.included == side])
        for side in (True, False)
    )
    yield f"It includes the error from {included}."
    if absent:
        yield f"It leaves out the error from {absent}."
    if np.isfinite(freedom := totals.inference.freedom):
        yield f"The combined error has {freedom:,.0f} degrees of freedom (Satterthwaite 1946)."


def _zones(totals: Totals) -> Sentences:
    if not totals.zones:
        return
    given = [feature_words(one, None) or file_name(one) for one in totals.settings.zones]
    source = "FAO GAUL" if _has_counties(totals) else joined(given)
    yield f"Results are also given for {counted(len(totals.zones), 'zone')}, from {source}."
    yield "A pixel belongs to the zone that holds its centre."
    methods = {zone.method for zone in totals.zones if zone.area_ha}
    if totals.small_areas and not totals.small_areas.ruled_out:
        is_mixed = len(methods) > 1
        if methods != {"small area"}:
            which = "A zone with enough plots" if is_mixed else "Each zone"
            yield f"{which} was corrected by its own plots."
        if "small area" in methods:
            yield (
                f"The {'other ' * is_mixed}zones were estimated with a nested-error small-area "
                "model (Battese, Harter and Fuller 1988), with the mean squared error of "
                "Prasad and Rao (1990)."
            )
        if totals.small_areas.adds_up:
            yield "The zones were adjusted to add up to the region's total."
    elif totals.inference:
        yield (
            f"A zone with at least {_enough(totals)} was corrected by its own plots. Any other "
            "zone has the value of the map alone."
        )


def _enough(totals: Totals) -> str:
    least = counted(totals.settings.min_zone_plots, "cluster" if _is_clustered(totals) else "plot")
    return least + " at each date" * isinstance(totals, Change)


def _carbon(totals: Totals) -> Sentences:
    if totals.carbon_mg is None:
        return
    settings = totals.settings
    if totals.total_unit == "m3":
        yield f"Each m³ of stock was taken to hold {settings.bcef:g} t of aboveground biomass."
    if quantity_in(totals.unit).target not in (CARBON, CO2E):
        yield f"The carbon fraction of dry biomass was {settings.carbon_fraction:g}."
    if settings.root_ratio:
        yield f"Roots were added with a root-to-shoot ratio of {settings.root_ratio:g}."
    else:
        yield "No roots were added."
    yield "One tonne of carbon is 44/12 tonnes of CO₂ equivalent (CO₂e)."


def _software(stacks: Sequence[Stack]) -> Sentences:
    server = " and Google Earth Engine" * any(one.is_on_server for one in stacks)
    yield f"The analysis was made with gee-agb {__version__}{server}."


def _has_counties(totals: Totals) -> bool:
    return [one.lower() for one in totals.settings.zones] == ["counties"]


def _credits(stacks: Sequence[Stack], totals: Totals | None, settings: ReportSettings) -> Sentences:
    assets = [credits.COUNTIES] if totals and _has_counties(totals) else []
    masks = [totals.mask or "", *(one.name for one in totals.other_masks)] if totals else []
    assets += [asset for mask in masks for asset in credits.mask_assets(mask)]
    yield from filter(None, [settings.credit, *credits.credits_of(stacks, assets)])
