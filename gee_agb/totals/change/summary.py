"""A change in words and plain tables."""

from gee_agb.text import aligned, amount, counted, number, unit_text
from gee_agb.totals import summary as of_totals
from gee_agb.totals.change.result import Change, Part
from gee_agb.totals.summary import budget_table, interval, zones_table


def summarise(change: Change) -> str:
    def bounds(lower: float | None, upper: float | None) -> str:
        return "" if lower is None else f", {interval(change, lower, upper)}"

    covered = "Forest at either date" if change.covers == "forest" else "Land area"
    lines = [
        f"{covered}: {amount(change.area_ha, 'ha')}",
        f"Mean change{period(change)}: {signed(change.mean, change.unit)}"
        + bounds(change.mean_lower, change.mean_upper),
    ]
    if change.total is not None:
        total = signed(change.total, change.total_unit)
        lines.append(f"Net change: {total}{bounds(change.lower, change.upper)}")
    parts = [
        [name, number(one.area_ha), signed(one.total)] for name, one in map_parts(change).items()
    ]
    heading = ["By the maps alone", "ha", unit_text(change.total_unit) or "total"]
    sections = [
        "\n".join(filter(None, [*lines, on_carbon(change), on_each_year(change)])),
        on_uncertainty(change),
        budget_table(change),
        "\n".join([*aligned([heading, *parts]), on_stocks(change)]),
        zones_table(change),
        "\n".join(f"Note: {note}" for note in change.notes),
    ]
    return "\n\n".join(filter(None, sections))


def signed(value: float | None, unit: str | None = None) -> str:
    return "+" * bool(value and value > 0) + amount(value, unit)


def period(change: Change) -> str:
    return (
        ", {:g} to {:g}".format(*(round(year, 1) for year in change.years)) if change.years else ""
    )


def map_parts(change: Change) -> dict[str, Part]:
    entered, left = "became forest", "is no longer forest"
    if (years := change.mask_years) and years[0] != years[1]:  # they may not be those of the change
        left, entered = (f"is forest only in the mask of {year}" for year in years)
    parts = {
        "Gains": change.gain,
        f"Of which {entered}": change.became_forest,
        "Losses": change.loss,
        f"Of which {left}": change.left_forest,
    }
    return {name: one for name, one in parts.items() if one.area_ha or not name.startswith("Of")}


def on_carbon(change: Change) -> str:
    return of_totals.on_carbon(change).replace("Carbon:", "Change in carbon:")


def on_stocks(change: Change) -> str:
    return (
        f"The maps' own means over this area are {number(change.before.mean)} before and "
        f"{amount(change.after.mean, change.unit)} after. Gains and losses both include the maps' "
        "noise."
    )


def on_each_year(change: Change) -> str:
    if not (year := change.per_year):
        return "The years are not known. To get the change per year, give --years."
    text = f"In each year: {signed(year.mean, change.unit)}"
    if year.mean_lower is not None:
        text += f" ({number(year.mean_lower)} to {number(year.mean_upper)})"
    if year.total is not None:
        text += f", {signed(year.total, change.total_unit)} in all"
    if year.carbon_mg is not None:
        text += f", {signed(year.carbon_mg, 'Mg')} of carbon, or {signed(year.co2e_mg, 'Mg')} CO₂e"
    return f"{text}."


def on_uncertainty(change: Change) -> str:
    inference, visits = change.inference, change.visits
    if visits is None:
        return (
            "There is no confidence interval, because two maps cannot show their own error. "
            "Imagery shows clearing well but growth poorly, so even the sign may be wrong. An "
            "interval needs a probability sample of plots at both dates. Give --plots or --model, "
            "and --design."
        )
    if inference is None:
        text = (
            "The change is not corrected and has no confidence interval, since the plots are not "
            "declared a probability sample (--design)."
        )
        if bias := change.bias:
            text += (
                f" At {counted(bias.plots, 'remeasured plot')}, the maps' change minus the plots' "
                f"change is {signed(bias.bias, change.unit)}."
            )
        return text
    plots = [counted(visits.remeasured, "remeasured plot")] if visits.remeasured else []
    how = "the difference estimator"
    if visits.only_before or visits.only_after:
        plots.append(
            f"{counted(visits.only_before, 'plot')} measured only at the first date and "
            f"{visits.only_after:,} only at the second"
        )
        how = f"the {change.method} estimator at each date"
    elif change.method == "regression":
        how = f"the regression estimator, with a slope of {inference.slope:.2f}"
    alone, gain = inference.plots_only, inference.efficiency or 0
    mapped = (change.after.mean or 0) - (change.before.mean or 0)
    text = (
        f"The maps' own change, {signed(mapped, change.unit)}, is corrected by "
        f"{', '.join(plots)} ({how}). The plots alone give {signed(alone.mean, change.unit)}, "
        f"{number(alone.mean_lower)} to {number(alone.mean_upper)}"
    )
    if gain > 1.05:
        return f"{text}. Without the maps, this interval would need {gain:.1f} times as many plots."
    if gain < 0.95:
        return f"{text}. That interval is narrower than the one with the maps."
    return f"{text}. The maps do not improve the precision."
