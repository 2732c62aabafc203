"""The stage's entry point: play a whole dataset, here or on workers, and resume where an earlier attempt stopped."""

from collections.abc import Iterator
from contextlib import ExitStack

from memsys.core.progress import progress
from memsys.harness.cases.model import Dataset, Story
from memsys.harness.replay.calls import Played
from memsys.harness.replay.checkpoint import Checkpoint
from memsys.harness.replay.job import Job, Playback
from memsys.harness.replay.provenance import Provenance, provenance_of
from memsys.harness.replay.versions import system_version
from memsys.harness.replay.workers.workers import Workers
from memsys.models.cache import OutputCache


def replay(
    dataset: Dataset, job: Job, cache: OutputCache, checkpoint: Checkpoint | None, workers: Workers | None
) -> tuple[Played, Provenance]:
    """The caller removes the `checkpoint` once the result is saved."""
    with ExitStack() as stack:
        # Started here even for workers: a fault shows once and at once, and the models are fetched before they ask.
        running, play = stack.enter_context(job.started(cache))
        provenance = provenance_of(dataset, job, running)
        if checkpoint and (code := system_version(job.system, running.files, job.params)):
            checkpoint.resume(
                provenance.model_dump(mode="json", exclude={"commit", "models", "repeat", "name"})
                | job.model_dump(mode="json", include={"config", "database"})
                | {"system": job.system if isinstance(job.system, str) else provenance.system}
                | {"code": code, "no_cache": not cache.on_disk}
            )
        else:
            checkpoint = None
        transcripts = {story.name: checkpoint.finished(story) if checkpoint else [] for story in dataset.stories}
        plays = [(story, number) for number in range(job.repeat) for story in dataset.stories]
        left = [story for story, number in plays if number >= len(transcripts[story.name])]
        playbacks: Iterator[tuple[Story, Playback]] = ((story, play(story)) for story in left)
        if workers and left:
            stack.close()
            playbacks = stack.enter_context(workers.started(job, running.files or ()))(left)
        for story, playback in progress(playbacks, provenance.system, total=len(left)):
            transcripts[story.name].append(playback.transcript)
            provenance.models |= playback.models
            if checkpoint:
                checkpoint.save(story, playback.transcript)
    played = [(story, transcripts[story.name][number]) for story, number in plays]
    provenance.cached = cache.on_disk and bool(provenance.models)
    if declared := next((transcript.about for _, transcript in played if transcript.about), None):
        versions = provenance.about.versions if provenance.about else {}
        provenance.about = declared.model_copy(update={"versions": versions | declared.versions})
    if provenance.about:
        refused = {story.steps[position].op for story, transcript in played for position in transcript.unsupported}
        provenance.about.lacks = list(dict.fromkeys([*provenance.about.lacks, *sorted(refused)]))
    return played, provenance
