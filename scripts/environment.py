"""Make a virtual environment in the checkout, for the scripts beside this one."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / ".venv"
PYTHON = FOLDER / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def prepare(extras: str = "") -> Path:
    """Install the package, unless it is there with these extras and today's requirements."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"gee-agb needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    mark = FOLDER / f"installed{extras}"
    if not (mark.exists() and mark.read_text() == wanted):
        print(f"Installing gee-agb into {FOLDER}. This takes a minute or two.", file=sys.stderr)
        if not PYTHON.exists():
            venv.create(FOLDER, with_pip=True, symlinks=os.name != "nt")
        # Half of pip's time would go to compiling modules that are never imported.
        install = [PYTHON, "-m", "pip", "install", "--quiet", "--no-compile", "-e", f".{extras}"]
        if subprocess.run(install, cwd=ROOT, stdout=sys.stderr).returncode:
            sys.exit("The install failed; pip's reason is above.")
        mark.write_text(wanted)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # else every start would compile them again
    return PYTHON
