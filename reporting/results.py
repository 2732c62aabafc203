"""Make the runs that are missing, and write results.md. Finished runs are kept, and an interrupted one resumes."""

import argparse
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from memsys.core.files import write_text
from memsys.harness.leaderboard.page import NOT_RUN
from memsys.harness.results.runs import REPORT_FILE
from reporting.page import Page
from reporting.runs import PARTS, make, study_folder


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m reporting.results", description=__doc__)
    parser.add_argument("--only", nargs="*", choices=PARTS, default=PARTS, help="with no part, it only writes")
    parser.add_argument("--runs", type=Path, default=Path("runs", "leaderboard"), metavar="DIR")
    parser.add_argument("--out", type=Path, default=Path("reports"), metavar="DIR")
    options = parser.parse_args(arguments)
    for part in options.only:
        make(part, options.runs)
    page = Page(options.runs).render()
    write_text(options.out / "results.md", page)
    if (study := study_folder(options.runs) / REPORT_FILE).exists():
        shutil.copyfile(study, options.out / "study.html")
    print(f"Results: {options.out / 'results.md'}")
    if NOT_RUN in page:
        print(f'Some parts are marked "{NOT_RUN}". Without --only, this makes them.', file=sys.stderr)


if __name__ == "__main__":
    main()
