"""Set up an environment and run the tests. Arguments go to pytest."""

import os
import subprocess
import sys

from environment import ROOT, prepare

os.environ["NO_GCE_CHECK"] = "true"
# The tests already use every core, so more threads inside the libraries only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
pytest = [prepare("[dev]"), "-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "4"]
sys.exit(subprocess.run([*pytest, "--dist", "worksteal", *sys.argv[1:]], cwd=ROOT).returncode)
