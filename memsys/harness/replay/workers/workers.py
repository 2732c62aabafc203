"""Hand out stories and collect what was played."""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar

import cloudpickle

from memsys.core.errors import InvalidInputError
from memsys.harness.cases.model import Story
from memsys.harness.replay.job import Job, Playback
from memsys.harness.replay.versions import code_version
from memsys.harness.replay.workers.cluster import Submit, on_cluster
from memsys.harness.replay.workers.machine import cores
from memsys.harness.replay.workers.pool import WorkerPool
from memsys.harness.replay.workers.worker import WorkerError
from memsys.harness.systems.registry import EXEC
from memsys.models.cache import OutputCache

_CHECK_SECONDS = 2
_FITTED = ".memsys-fitted"


class Playable(Protocol):
    """A story, or whatever else the job plays in place of one."""

    @property
    def name(self) -> str: ...
    @property
    def steps(self) -> Sequence[object]: ...


Task = TypeVar("Task", bound=Playable)
Player = Callable[[Sequence[Any]], Iterator[tuple[Any, Any]]]


@dataclass(frozen=True)
class Workers:
    """This many processes here or, with a `scheduler`, the threads of a Dask cluster."""

    count: int = 1
    scheduler: str | None = None
    cached: bool = True
    """Whether they use their machine's cache of model outputs."""

    def __post_init__(self) -> None:
        if sys.platform == "win32":
            raise InvalidInputError("--workers and --scheduler need Linux or macOS")

    @contextmanager
    def started(self, job: Job, files: Sequence[Path]) -> Iterator[Player]:
        """What plays stories, and gives each with its result as it finishes. `files` are the system's code."""
        with self._local(job) if self.scheduler is None else self._remote(job, files) as (submit, check):
            yield partial(_play, submit, check)

    @contextmanager
    def _local(self, job: Job) -> Iterator[tuple[Submit, Callable[[], None]]]:
        setup, threads = self._setup(job, None), ThreadPoolExecutor(self.count)
        with closing(WorkerPool(setup, max(1, cores() // self.count), Path.cwd())) as pool:
            try:
                yield lambda story: threads.submit(pool.play, story), lambda: None
            finally:
                threads.shutdown(wait=False, cancel_futures=True)

    def _remote(self, job: Job, files: Sequence[Path]) -> AbstractContextManager[tuple[Submit, Callable[[], None]]]:
        """The config's fitted models and the working folder's code are sent. Installed code is only compared."""
        if isinstance(job.system, str) and job.system.startswith(EXEC):
            raise InvalidInputError("an exec: command cannot be sent to a Dask cluster; use --workers")
        here = Path.cwd()
        own = [file for file in files if file.is_relative_to(here) and "site-packages" not in file.parts]
        sent = {str(file.relative_to(here)): file.read_bytes() for file in {*own, *here.glob("*.py")}}
        if job.config.fitted and (fitted := list(Path(job.config.fitted).glob("*.npz"))):
            sent |= {f"{_FITTED}/{file.name}": file.read_bytes() for file in fitted}
            job = job.model_copy(update={"config": job.config.replace({"fitted": _FITTED})})
        return on_cluster(str(self.scheduler), self._setup(job, code_version(files)), sent)

    def _setup(self, job: Job, code: str | None) -> bytes:
        """cloudpickle sends a factory that has no module, such as a class in a notebook cell, by value."""
        try:
            return pickle.dumps(partial(_started, cloudpickle.dumps(job), callable(job.system), self.cached, code))
        except Exception as error:
            raise InvalidInputError(
                f"the system cannot be sent to workers ({error}). Create that value in the factory, or use no workers"
            ) from None


class KeptWorkers(Workers):
    """Local workers that stay, with their models loaded, for as long as one run after another has the same job."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._stack = ExitStack()
        self._kept: tuple[Job, Player] | None = None

    @contextmanager
    def started(self, job: Job, files: Sequence[Path]) -> Iterator[Player]:
        if not self._kept or self._kept[0] != job:
            self.close()
            self._kept = job, self._stack.enter_context(super().started(job, files))
        try:
            yield self._kept[1]
        except BaseException:  # they may still be playing that run's stories
            self.close()
            raise

    def close(self) -> None:
        self._kept = None
        self._stack.close()


def _play(submit: Submit, check: Callable[[], None], stories: Sequence[Task]) -> Iterator[tuple[Task, Any]]:
    done: SimpleQueue[Future[bytes | WorkerError]] = SimpleQueue()
    # The longest first, so that none is left to run alone at the end.
    pending = {submit(cloudpickle.dumps(one)): one for one in sorted(stories, key=lambda one: -len(one.steps))}
    for future in pending:
        future.add_done_callback(done.put)
    while pending:
        try:
            future = done.get(timeout=_CHECK_SECONDS)
        except Empty:
            check()
        else:
            story = pending.pop(future)
            yield story, _playback(story, future)


@contextmanager
def _started(job: bytes, by_value: bool, cached: bool, code: str | None) -> Iterator[Callable[[Story], Playback]]:
    """Runs in a worker. `code` is the version that one on another machine must have."""
    if by_value:  # its imports look in the working folder first, as they did in the notebook
        sys.path.insert(0, str(Path.cwd()))
    with pickle.loads(job).started(OutputCache(on_disk=cached)) as (running, play):
        if code and code != code_version(running.files or ()):
            raise WorkerError("its code of memsys or of the system differs from this machine's; install the same")
        yield play


def _playback(story: Playable, future: Future[bytes | WorkerError]) -> Any:
    try:
        if isinstance(reply := future.result(), WorkerError):
            raise reply
    except WorkerError as error:
        raise WorkerError(f"story {story.name}: {error}") from None
    except Exception as error:
        # The message is left out: Dask's may quote the task, with its cases.
        raise WorkerError(f"story {story.name} was lost ({type(error).__name__}); see the workers' logs") from None
    return pickle.loads(reply)
