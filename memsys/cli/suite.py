"""What a plain `make eval` runs: `memsys eval` and `memsys gate` on each of the project's sets.

They share one process and its workers, because starting those and loading the models takes longer than a small set.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from memsys.cli import exit_status
from memsys.cli.evaluating import print_run
from memsys.core.errors import MemsysError
from memsys.engine import Config
from memsys.harness.evaluate import dataset_of, evaluate
from memsys.harness.gate.gate import gate
from memsys.harness.gate.verdict import Result
from memsys.harness.replay.workers.machine import room_for
from memsys.harness.replay.workers.workers import KeptWorkers
from memsys.harness.results.publish import clear
from memsys.harness.results.runs import Run
from memsys.harness.results.tracking import log_run, try_logging

_BUILT_IN = ("stories", "notes", "conversations")
_PUBLIC = ("rules", "personas", "tldr", "requests")


def judge(out: str, names: Iterable[str] = (*_BUILT_IN, *_PUBLIC), config: str = "default") -> Result:
    """The first set goes to `out`, and each other to `out-NAME`. It stops at the first that does not pass."""
    count = room_for(Config.load(config))
    # MLflow is loaded once the workers have given their memory back.
    with ExitStack() as logs, ExitStack() as stack:
        workers = stack.enter_context(closing(KeptWorkers(count))) if count > 1 else None
        for place, name in enumerate(names):
            clear(folder := Path(f"{out}-{name}" if place else out))
            try:
                dataset = dataset_of(name, needed=None).select(None)
            except MemsysError as error:
                if name not in _PUBLIC or os.environ.get("MEMSYS_DATA_DIR"):
                    raise
                print(f"NOT JUDGED: {name}, whose data could not be fetched: {error}")
                continue
            print_run(evaluate(dataset, config=config, out=folder, workers=workers, notify=print))
            logs.callback(try_logging, partial(_log, folder), print)
            print(verdict := gate(folder))
            if not verdict.passed:
                return verdict.result
    return Result.PASS


def _log(folder: Path) -> str:
    return log_run(Run.load(folder), folder)


if __name__ == "__main__":
    sys.exit(exit_status(lambda: judge(sys.argv[1])))
