"""Throttling, size errors, full queues, billing and cost."""

from concurrent.futures import ThreadPoolExecutor

import ee
import numpy as np
import pytest
from google.api_core.exceptions import Forbidden
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage

from tests.standin import Switches

from .helpers import BUCKET, PROJECT, fetch, refused, upload, upload_scenes
from .test_exports import export, failure, finish


def ask_at_once(count):
    def ask(_):
        try:
            return ee.Number(1).getInfo()
        except ee.EEException as error:
            return error.__context__.resp.status

    with ThreadPoolExecutor(count) as pool:
        return sorted(pool.map(ask, range(count)))


def test_requests_beyond_the_limit_are_refused_and_slots_come_back(service):
    service.max_concurrent, service.latency = 3, 0.5
    assert ask_at_once(5) == [1, 1, 1, 429, 429]
    service.latency = 0
    assert ask_at_once(3) == [1, 1, 1]
    assert (service.refusals, service.peak_in_flight) == (2, 3)


def test_restricted_mode_warns_allows_two_and_is_named(service):
    service.restricted, service.latency = True, 0.5
    with pytest.warns(UserWarning, match="restricted mode"):
        assert ask_at_once(3) == [1, 1, 429]
    service.max_concurrent = 0
    with pytest.warns(UserWarning, match="restricted mode"), refused("in Restricted Mode"):
        ee.Number(1).getInfo()


def test_polling_may_count_against_the_limit(service):
    service.max_concurrent = 0
    assert ee.data.listOperations() == []
    service.switches = Switches(throttled_requests="all")
    with refused("Too Many Requests"):
        ee.data.listOperations()


@pytest.mark.parametrize(
    ("kind", "status", "text"),
    [("memory_capacity", 503, "memory capacity exceeded"), ("object_too_large", 400, "too large")],
)
def test_size_errors_go_away_with_a_smaller_request(service, kind, status, text):
    service.max_pixels, service.size_error = 2, kind
    with refused(text) as caught:
        fetch(ee.Image(1), 3)
    assert caught.value.__context__.resp.status == status
    assert fetch(ee.Image(1), 2).size == 2


def test_an_account_that_is_not_signed_up(service):
    service.fail_next("not_signed_up")
    with refused("Not signed up"):
        ee.data.getAlgorithms()


@pytest.mark.parametrize("used_up", [False, True])
@pytest.mark.parametrize("by_fault", [False, True])
def test_a_refused_start_can_use_up_its_id(service, used_up, by_fault):
    service.switches = Switches(refused_start_uses_id=used_up, duplicate_request="return")
    config = export(ee.Image(1)).config
    if by_fault:
        service.fail_next("queue_full")
    else:
        service.max_queued = 0
    with refused("Too many tasks"):
        ee.data.exportImage("first", config)
    service.max_queued = 1
    if used_up:
        with refused("already started with the given request_id"):
            ee.data.exportImage("first", config)
        assert not service.operations
    ee.data.exportImage("second" if used_up else "first", config)
    assert len(service.operations) == 1


def test_only_the_callers_tasks_are_listed(service):
    export(ee.Image(1), "mine").start()
    service.caller = "colleague"
    export(ee.Image(1), "theirs").start()
    assert [x["metadata"]["description"] for x in ee.data.listOperations()] == ["theirs"]


def test_a_bucket_needs_billing(service):
    service.billing = False
    assert "billing account" in failure(export(ee.Image(1)))
    options = {"api_endpoint": service.url}
    client = storage.Client(PROJECT, AnonymousCredentials(), client_options=options)
    with pytest.raises(Forbidden, match="billing account for the owning project is disabled"):
        client.bucket(BUCKET).blob("note").upload_from_string("text")
    client.close()


def test_scene_bands_are_counted_once_a_request_and_only_if_read(service):
    scenes = upload_scenes(service, [[1], [2], [3]])
    mosaic = scenes.limit(2).mosaic()
    fetch(mosaic.add(mosaic.multiply(2)).add(upload(service, [1])), 1)
    assert service.scene_band_reads == {("scenes/s000", "b"): 1, ("scenes/s001", "b"): 1}
    mosaic.bandNames().getInfo()
    fetch(mosaic, 1, col=5)
    assert service.scene_band_reads.total() == 2


def test_a_task_costs_more_for_each_scene(service, bucket):
    scenes = upload_scenes(service, np.ones((3, 3, 5)))
    one, three = (
        finish(export(scenes.limit(n).mosaic()))["metadata"]["batchEecuUsageSeconds"]
        for n in (1, 3)
    )
    assert three - one == pytest.approx(2 * 3.5e-3 * 15e-4)
    assert service.scene_band_reads.total() == 4
