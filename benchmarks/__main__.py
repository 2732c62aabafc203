"""Measure speed and memory beside the peers, and judge them against the targets. It takes about 20 minutes."""

import argparse
import sys
from pathlib import Path

from benchmarks.results import QUICK, RELEASED, Sizes
from benchmarks.run import PARTS, RESULTS_FILE, run
from benchmarks.targets import PEERS
from memsys.core.errors import MemsysError
from memsys.models.download import disable_telemetry


def main(arguments: list[str] | None = None) -> int:
    """Exit 0 if every part ran, whatever the verdicts."""
    program = "python -m benchmarks"
    parser = argparse.ArgumentParser(program, description=__doc__, epilog=f"Example: {program} --only recall calls")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=[], help="keep the last run's stores and the rest")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all")
    parser.add_argument("--database", metavar="URL", help="a PostgreSQL for the load test, which is skipped without")
    parser.add_argument("--against", default=RELEASED, metavar="COMMIT", help=f"to compare with; default: {RELEASED}")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check the tool; leaves reports/ alone")
    parser.add_argument("--out", type=Path, metavar="DIR", help="on a real disk; default: runs/bench")
    options = parser.parse_args(arguments)
    folder = options.out or Path("runs", "bench-quick" if options.quick else "bench")
    report = (folder if options.quick else Path("reports")) / "benchmarks.md"
    disable_telemetry()
    try:
        sizes = QUICK if options.quick else Sizes()
        is_whole = run(folder, report, sizes, options.only, options.peers, options.database, options.against)
    except MemsysError as error:
        parser.error(str(error))
    print(f"wrote {report} and {folder / RESULTS_FILE}")
    return 0 if is_whole else 1


if __name__ == "__main__":
    sys.exit(main())
