"""Run `gee-agb` in a process that a test can kill, without paying for its imports each time."""

import multiprocessing
import os
from pathlib import Path

HEAVY = [
    "gee_agb.steps.map",
    "gee_agb.steps.exports",
    "gee_agb.report.raster_picture",
    "google.cloud.storage",
]


def start(arguments):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(HEAVY)
    process = context.Process(target=_run, args=(arguments, dict(os.environ), Path.cwd()))
    process.start()
    return process


def _run(arguments, environment, folder):
    from gee_agb import throttle
    from gee_agb.cli.app import main
    from gee_agb.engines.earthengine import tasks

    os.environ.update(environment)
    os.chdir(folder)
    throttle.FIRST_WAIT_S = throttle.LONGEST_WAIT_S = 0.01
    tasks.FIRST_POLL_S = tasks.LONGEST_POLL_S = 0.01
    main(arguments)
