"""Run memsys in a new process: this checkout's, or that of an earlier commit."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from memsys.core.errors import InvalidInputError, MemsysError

MEMSYS = str(Path(sys.executable).with_name("memsys"))
_ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Checkout:
    folder: Path = _ROOT

    @property
    def variables(self) -> dict[str, str]:
        """With them, this environment's Python imports the checkout's memsys."""
        return {"PYTHONPATH": os.pathsep.join(map(str, (self.folder, _ROOT))), "PYTHONSAFEPATH": "1"}


def checked_out(revision: str, folder: Path) -> Checkout:
    """With its models converted and its modules compiled, so that no timing pays for that."""
    command = ["git", "archive", "--end-of-options", revision, "memsys", "datasets", "reports/baseline"]
    archived = subprocess.run(command, cwd=_ROOT, capture_output=True, check=False)
    if archived.returncode:
        raise InvalidInputError(f"git has no memsys at {revision}; fetch it, or name another commit with --against")
    shutil.rmtree(folder, ignore_errors=True)
    with tarfile.open(fileobj=io.BytesIO(archived.stdout)) as archive:
        archive.extractall(folder, filter="data")
    run([sys.executable, "-m", "compileall", folder / "memsys"])
    run([MEMSYS, "models", "fetch"], variables=Checkout(folder).variables)
    return Checkout(folder)


def run(
    command: Sequence[str | Path],
    *,
    given: str = "",
    variables: Mapping[str, str] | None = None,
    folder: Path | None = None,
    check: bool = True,
) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, **(variables or {})}
    done = subprocess.run(
        command, input=given, env=environment, cwd=folder, capture_output=True, text=True, check=False
    )
    if check and done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise MemsysError(f"{Path(command[0]).name} {command[1]} ended with status {done.returncode}: {cause}")
    return done


@contextmanager
def servers(count: int, variables: Mapping[str, str], folder: Path) -> Iterator[dict[str, int]]:
    """Their process ids by their addresses on loopback, once they have loaded their models. They log to the folder."""
    command, environment = [MEMSYS, "serve", "--port", "0", "--rate", "1000000"], {**os.environ, **variables}
    with ExitStack() as stack:
        started = {}
        for log in (folder / f"server-{number}.log" for number in range(count)):
            errors = stack.enter_context(log.open("w"))
            process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=errors, text=True)
            started[log] = stack.enter_context(process)
            stack.callback(process.terminate)
        yield {_address(process, log): process.pid for log, process in started.items()}


def _address(server: subprocess.Popen[str], log: Path) -> str:
    if not server.stdout or not (line := server.stdout.readline()):
        raise MemsysError(f"a server did not start: {log.read_text('utf-8').strip()[-500:]}")
    return line.split()[-1]
