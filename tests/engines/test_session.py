"""Our client beside the user's own `ee` session."""

from dataclasses import replace

import ee
import pytest
from google.auth.credentials import AnonymousCredentials

import gee_agb
from gee_agb.engines.earthengine import account


def start_ups(service):
    return [r for r in service.requests if r.method in ("discovery", "algorithms")]


def test_our_client_is_started_once_for_a_project(world, service):
    source = world.server | {"features": "nir"}
    gee_agb.make_features(**source, out="first.tif")
    del service.requests[:]
    gee_agb.make_features(**source, dry_run=True)
    gee_agb.make_features(**source, out="second.tif")
    assert service.requests and not start_ups(service)
    assert ee.List([1, 3]).get(1).getInfo() == 3  # and the user may go on with it
    gee_agb.make_features(**source, project="another", bucket="forest")
    assert [name.split("/")[1] for name in service.operations] == ["another"]


def test_the_users_session_is_used_and_left_as_it_was(world, service, own_session, monkeypatch):
    monkeypatch.delenv("EARTHENGINE_EMULATOR_HOST")  # only their session knows the address
    account.Account("remembered").remember()
    ee.data.setDefaultWorkloadTag("their-tag")
    state, numbers = ee.data._get_state(), ee.List([1, 3])
    before, source = replace(state), world.server | {"features": "nir", "bucket": "forest"}
    del service.requests[:]
    assert gee_agb.make_features(**source, dry_run=True).requests and not service.requests
    gee_agb.make_features(**source)
    gee_agb.make_features(**source, project="another")
    assert [name.split("/")[1] for name in service.operations] == [own_session, "another"]
    assert ee.data._get_state() is state and state == before and not start_ups(service)
    assert numbers.get(1).getInfo() == 3
    assert {request.body.get("workloadTag") for request in service.requests} == {"their-tag", None}
    assert account.find_credentials() is state.credentials  # for Cloud Storage too


@pytest.mark.parametrize("kind", ["dropped_connection", "truncated_reply", "rate_limit"])
def test_faults_of_the_users_connection_are_ridden_out(world, service, own_session, kind):
    service.fail_next(kind, times=7, method="image:computePixels")
    assert gee_agb.make_features(**world.server, features="nir", out="nir.tif").path.exists()


def test_a_session_begun_after_ours_is_the_users(world, service, own_session):
    ee.Reset()
    source = world.server | {"features": "nir", "bucket": "forest"}
    gee_agb.make_features(**source)
    ee.Initialize(AnonymousCredentials(), url=service.url, project="later-one")
    gee_agb.make_features(**source)
    assert [name.split("/")[1] for name in service.operations] == ["demo-project", "later-one"]
