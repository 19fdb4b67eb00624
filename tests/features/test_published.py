"""Others' maps of height, biomass and loss as predictors. The values here are simulated."""

from datetime import date

import numpy as np
import pytest

import gee_agb
from gee_agb.errors import AgbError
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.names import expand
from tests import rasters
from tests.engines.test_parity import agree, compute


@pytest.mark.parametrize("base", [0, 2000])
def test_years_since_loss_ignore_later_loss(here, base):
    lost = np.array([[0, base + 1, base + 15, base + 18, base + 19, 9999]], "uint16")
    source = {"raster": f"lossyear={rasters.write('loss.tif', lost, nodata=9999)}"}
    found = compute(source, features="years_since_loss", year=2018)[1]
    assert found["years_since_loss"].tolist() == [[30, 17, 3, 0, 30, 30]]
    with pytest.raises(AgbError, match="--year"):
        compute(source, features="years_since_loss")


def test_the_engines_agree_and_codes_are_gaps(world):
    heights = [f"canopy_height_{by}" for by in ("eth", "meta", "glad")]
    stocks = [f"biomass_{by}" for by in ("cci", "ctrees", "gedi_1km")]
    found = agree(world, features=["years_since_loss", *heights, *stocks])
    assert (
        np.nanmax(found["canopy_height_glad"]) < 100 and np.isnan(found["canopy_height_glad"]).any()
    )
    late = {"year": 2023, "start": 2020, "end": 2020}
    imputed = compute(world.server | late, features="canopy_height_gedi,biomass_gedi")[1]
    rasters.same(
        imputed,
        {"canopy_height_gedi": found["canopy_height_eth"], "biomass_gedi": found["biomass_cci"]},
    )


def test_a_layer_of_one_date_is_refused_far_from_it_and_for_a_change(world):
    source = world.server | {"features": "canopy_height_eth"}
    with pytest.raises(AgbError, match="can be used from 2018 to 2022, and not for 2017"):
        gee_agb.sample(world.plots, **source | {"year": 2017})
    plots = world.plots.assign(year=np.resize([2019, 2020], len(world.plots)))
    with pytest.raises(AgbError, match="layers of one fixed date"):
        gee_agb.sample(plots, **source, match_years=True)
    model = gee_agb.train(gee_agb.sample(world.plots, **source), model="linear", folds=2)
    with pytest.raises(AgbError, match="not for 2024"):
        gee_agb.make_map(model, year=2024, out="map.tif")
    maps = [gee_agb.make_map(model, year=y, mask="none", out=f"{y}.tif") for y in (2019, 2021)]
    with pytest.raises(AgbError, match="layers of one fixed date"):
        gee_agb.make_change(*maps)


def test_a_yearly_layer_follows_the_maps_year(world, service):
    doubled = world.wide_band(2 * world.layers["biomass_cci"])
    service.add_scene(
        "ESA/CCI/Above_Ground_Biomass/V6_0", "2018", date(2018, 1, 1), {"agb": doubled}
    )
    table = gee_agb.sample(world.plots, **world.server, features="biomass_cci")
    model = gee_agb.train(table, model="linear", folds=2)
    made = gee_agb.make_map(model, year=2018, mask="none", out="map.tif")
    assert made.manifest.stack.rasters["biomass_cci"].period[0].year == 2018


def test_a_pattern_for_the_climate_takes_no_biomass():
    catalogue = Catalogue(rasters.offered(region="hunan", year=2020))
    assert expand(["bio*"], catalogue) == [f"bio{n}" for n in range(1, 20)]
    assert expand(["biomass_c*"], catalogue) == ["biomass_cci", "biomass_ctrees"]
