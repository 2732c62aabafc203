"""What a system cannot do, or was not asked, must never read as a good score."""

from collections.abc import Iterator
from math import inf

from memsys.core.errors import MemsysError
from memsys.harness.cases.model import Story
from memsys.harness.replay.calls import Transcript
from memsys.harness.scoring.judge import Failure, Findings, Judge
from memsys.harness.scoring.truth import Truth

UNSUPPORTED = "unsupported"
"""The status of a `correct` or `forget` that the system says it cannot do."""

_NEED_PROBES = ("leak_", "stale_expired", "stale_corrected", "stale_rate")


class UnsupportedError(MemsysError):
    """The system lacks this call."""


def judge(story: Story, transcript: Transcript, *, probed: bool) -> Findings:
    """Score a story. A memory that the system could not remove is a fault whether or not a query brought it back."""
    truth = Truth(story, transcript.writes)
    referee = Judge(truth)
    kept = Findings(failures=list(_still_held(truth, _refused(transcript))))
    found = referee.conclude([*map(referee.assess, transcript.recalls), kept])
    if not probed:
        found.counts = [count for count in found.counts if not count.measure.startswith(_NEED_PROBES)]
    return found


def unsupported_calls(story: Story, transcript: Transcript) -> set[str]:
    return {story.steps[position].op for position in _refused(transcript)}


def _refused(transcript: Transcript) -> set[int]:
    return {call.position for call in transcript.writes if call.status == UNSUPPORTED}


def _still_held(truth: Truth, refused: set[int]) -> Iterator[Failure]:
    for id, write in truth.writes.items():
        if write.system_id is None:
            continue
        if write.corrected in refused:
            yield Failure("stale_corrected", "", id)
        if write.forgotten in refused and write.corrected in {inf, *refused}:
            yield Failure("leak_forgotten", "", id)
