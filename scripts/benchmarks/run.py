"""Time gee-agb beside its peers on the same data, and print a Markdown table.

Times are CPU seconds on one thread, unless a row says that it is wall time on two cores.
Each benchmark is a module `bench_NAME.py` in this folder, whose `run()` yields `harness.Row`s.
The exit status is 1 if answers disagree or a peer is missing. A missed target is only marked.
"""

import argparse
import importlib
import os
import sys
from pathlib import Path

# Libraries read these as they load, and child processes inherit them.
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "GDAL_NUM_THREADS"], "1"
)


def main() -> int:
    modules = sorted(Path(__file__).parent.glob("bench_*.py"))
    known = [path.stem.removeprefix("bench_") for path in modules]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(known)}")
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(known)}")

    os.environ.update(ONE_THREAD, NO_GCE_CHECK="true")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program has its bytecode
    from harness import Disagreement, MissingPeer

    print("| Work | Peer | Peer, s | Ours, s | Ratio | Target | Answers |")
    print("|---|---|--:|--:|--:|--:|---|", flush=True)
    failures = []
    for name in names:
        try:
            for row in importlib.import_module(f"bench_{name}").run():
                missed = " (missed)" if row.ratio < row.target else ""
                print(
                    f"| {row.work} | {row.peer} | {row.peer_seconds:.3g} | {row.our_seconds:.3g} "
                    f"| {row.ratio:,.2f}x | {row.target:.3g}x{missed} | {row.agreement} |",
                    flush=True,
                )
        except (MissingPeer, Disagreement) as error:
            failures.append(f"{name}: {error}")
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
