"""Hand out stories and collect what was played."""

import json
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue

from memsys.core.errors import InvalidInputError
from memsys.harness.cases.model import Story
from memsys.harness.replay.job import Job, Playback
from memsys.harness.replay.workers.crew import Crew, WorkerError
from memsys.harness.replay.workers.machine import cores
from memsys.harness.replay.workers.worker import PLAYBACK, STORY, Order

_CHECK_SECONDS = 2


@dataclass(frozen=True)
class Executor:
    submit: Callable[[bytes], Future[bytes]]
    check: Callable[[], None] = lambda: None
    """Raises if there is no point in waiting."""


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

    def play(
        self, job: Job, stories: Sequence[Story], files: Sequence[Path]
    ) -> Generator[tuple[Story, Playback], None, None]:
        """In the order in which they finish. `files` are the system's code. Closing the iterator ends the workers."""
        done: SimpleQueue[Future[bytes]] = SimpleQueue()
        with self._executor(Order(job=job, cached=self.cached), files) as executor:
            pending = {}
            # The longest first, so that none is left to run alone at the end.
            for story in sorted(stories, key=lambda story: -len(story.steps)):
                future = executor.submit(line_of(STORY.dump_python(story, mode="json", exclude_defaults=True)))
                pending[future] = story
                future.add_done_callback(done.put)
            while pending:
                try:
                    future = done.get(timeout=_CHECK_SECONDS)
                except Empty:
                    executor.check()
                else:
                    story = pending.pop(future)
                    yield story, _playback(story, future)

    def _executor(self, order: Order, files: Sequence[Path]) -> AbstractContextManager[Executor]:
        if self.scheduler is None:
            return _local(order, self.count)
        from memsys.harness.replay.workers.cluster import on_cluster

        return on_cluster(self.scheduler, order, files)


def line_of(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


@contextmanager
def _local(order: Order, count: int) -> Iterator[Executor]:
    crew, pool = Crew(line_of(order.model_dump(mode="json")), max(1, cores() // count)), ThreadPoolExecutor(count)
    try:
        yield Executor(lambda story: pool.submit(crew.play, story))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        crew.dismiss()


def _playback(story: Story, future: Future[bytes]) -> Playback:
    try:
        reply = json.loads(future.result())
    except WorkerError as error:
        raise WorkerError(f"story {story.name}: {error}") from None
    except Exception as error:
        # The message is left out: Dask's may quote the task, with its cases.
        raise WorkerError(f"story {story.name} was lost ({type(error).__name__}); see the workers' logs") from None
    if "error" in reply:
        raise WorkerError(f"a worker cannot play: {reply['error']}")
    return PLAYBACK.validate_python(reply)
