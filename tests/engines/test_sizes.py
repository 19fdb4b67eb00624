"""Requests that keep within the service's limits, and spend little of the quota."""

import json
from datetime import date

import numpy as np
import pytest

import gee_agb
from gee_agb.engines.access import DryRun
from gee_agb.engines.base import NoReply
from gee_agb.engines.earthengine import engine as sizes
from gee_agb.engines.settings import RunSettings
from gee_agb.features import layers as p
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.optical import products_in
from gee_agb.features.stack import OPTICAL, Scene

IMAGE_LIMIT = 80 * 2**20
PROVINCE = np.random.default_rng(0).integers(0, 20_000, (2, 2000))
STAND = np.divmod(np.arange(900), 30)


@pytest.mark.parametrize("features", [1, 12, 60, 353, 1000])
def test_no_image_inside_a_graph_passes_the_limit(features):
    medians = [p.OverScenes("median", "optical", p.SceneBand("red")) for _ in range(features)]
    widest = sizes.widest_image([p.Trees(None, tuple(medians))])
    assert widest == features
    sampled = sizes.SERVER_TILE // sizes.tile_scale(*STAND, widest)
    for side in (sizes.tile_shape(1, widest)[0], sizes.server_tile(widest), sampled):
        assert side * side * features * 8 < IMAGE_LIMIT


def test_scattered_pixels_get_the_smallest_tiles_and_crowded_ones_do_not():
    assert sizes.tile_scale(*PROVINCE, widest=12) == 16
    assert sizes.tile_scale(*np.random.default_rng(0).integers(0, 256, (2, 1000)), widest=12) == 1


def test_a_batch_of_scattered_pixels_touches_few_tiles():
    rows, cols = PROVINCE
    batches = sizes.batches(rows, cols, bands=12)
    assert sorted(np.concatenate(batches)) == list(range(2000)) and len(batches) < 25
    for batch in batches:
        assert len(set(zip(rows[batch] // 256, cols[batch] // 256, strict=True))) <= 100


def test_hunans_samples_name_their_grid_and_hold_each_scenes_values_once(here):
    settings = {"region": "hunan", "features": "red,nir", "topographic": "c"}
    stack = gee_agb.make_features(**settings, dry_run=True).manifest.stack
    values = dict.fromkeys(["sun_zenith", "sun_azimuth", "c_red", "c_nir"], 0.25)
    (product,) = products_in(stack.series[OPTICAL])
    scene = Scene(
        id="lone", product=product, day=date(2018, 6, 1), bounds=stack.grid.bounds(), values=values
    )
    series = stack.series[OPTICAL].model_copy(update={"scenes": (scene,)})
    stack, access = stack.changed(series={OPTICAL: series}), DryRun(RunSettings())
    with pytest.raises(NoReply):
        access.read_pixels("", stack, Catalogue(stack).layers(stack.features), PROVINCE[:, :50])
    (sent,) = map(json.dumps, access.recorded)
    assert '"tileScale": {"constantValue": 16}' in sent and "Image.setDefaultProjection" in sent
    assert sent.count('"lone":') == 1


def test_tiles_stay_at_the_servers_own_size_while_the_reply_can_hold_them():
    assert sizes.tile_shape(119, 119) == (256, 256) and 119 * 256**2 * 5 < 48 * 2**20
    assert sizes.tile_shape(154) == (128, 128)
