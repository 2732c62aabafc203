"""The stage's entry point: from what was played to counts, failures and measures."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, model_validator

from memsys.harness.cases.model import Story, digest
from memsys.harness.replay.attribution.masking import Masker
from memsys.harness.replay.calls import Played, Transcript
from memsys.harness.replay.provenance import Provenance
from memsys.harness.replay.truth import Truth
from memsys.harness.scoring.findings import Failure, Findings
from memsys.harness.scoring.judge import Judge, assess_invented
from memsys.harness.scoring.measures import Estimate, estimates
from memsys.harness.scoring.slices import SliceCount, Sliced, reported, slice_counts
from memsys.text.tokens import count_tokens

_NEED_PROBES = ("leak_", "stale_expired", "stale_corrected", "stale_rate")
# In raw chat, most turns should leave no memory of their own.
_NEED_RECORDS = ("false_merge", "false_refusal")


class StoryResult(BaseModel):
    hash: str
    totals: dict[str, tuple[float, int | float]]
    """The mean over its plays."""
    failures: list[Failure]
    """Those of any play."""
    errors: list[str] = []
    varying: dict[str, tuple[list[FiniteFloat], list[int]]] = Field(default={}, exclude_if=lambda value: not value)
    """The numerators and the denominators of each play, for the measures in which the plays differ."""
    times: list[int] = Field(default=[], exclude_if=lambda value: not value)
    """In how many plays each failure showed; empty if all showed in all."""

    @classmethod
    def of_plays(cls, plays: Sequence[Self]) -> Self:
        totals, varying = {}, {}
        for measure in dict.fromkeys(measure for play in plays for measure in play.totals):
            counts = [play.totals.get(measure, (0, 0)) for play in plays]
            totals[measure] = counts[0]
            if len(set(counts)) > 1:
                varying[measure] = [amount for amount, _ in counts], [int(total) for _, total in counts]
                amount, total = (round(sum(column) / len(plays), 12) for column in varying[measure])
                totals[measure] = amount, total
        shown = [failure for play in plays for failure in play.failures]
        seen = Counter(failure.identity for failure in shown)
        failures = sorted({failure.identity: failure for failure in reversed(shown)}.values())
        times = [seen[failure.identity] for failure in failures] if len(shown) < len(failures) * len(plays) else []
        errors = [error for play in plays for error in play.errors]
        return cls(hash=plays[0].hash, totals=totals, failures=failures, errors=errors, varying=varying, times=times)

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        is_ragged = any(not 1 < len(amounts) == len(totals) for amounts, totals in self.varying.values())
        if is_ragged or len(self.times) not in (0, len(self.failures)):
            raise ValueError("the counts of its plays are incomplete")
        return self

    def times_failed(self, plays: int) -> dict[tuple[str, ...], int]:
        """By each failure's identity."""
        times = self.times or [plays] * len(self.failures)
        return {failure.identity: count for failure, count in zip(self.failures, times, strict=True)}

    def failures_not_in(self, other: "StoryResult") -> list[Failure]:
        known = {failure.identity for failure in other.failures}
        return [failure for failure in self.failures if failure.identity not in known]


class Scores(BaseModel):
    measures: dict[str, Estimate]
    cost: dict[str, float] = {}
    """Kept apart from the measures, because time varies from run to run."""
    failed_calls: int = 0
    provenance: Provenance
    slices: dict[str, Sliced] = {}
    stories: dict[str, StoryResult]
    query_rows: list[dict[str, Any]] | None = Field(default=None, exclude=True)
    slice_counts: list[SliceCount] | None = Field(default=None, exclude=True)


def score(played: Played, provenance: Provenance) -> Scores:
    plays, rows = defaultdict[str, list[StoryResult]](list), list[dict[str, Any]]()
    judged = defaultdict[str, list[Findings]](list)
    for story, transcript in played:
        findings = score_story(story, transcript, probed=provenance.probes, raw_chat=provenance.raw_chat)
        judged[story.name].append(findings)
        play = {"play": len(plays[story.name]) + 1} if provenance.repeat > 1 else {}
        rows += [row | play for row in _query_rows(story, transcript, findings)]
        result = StoryResult(
            hash=digest(f"{story.hash} {provenance.distractors}"),
            totals={measure: (round(amount, 12), total) for measure, (amount, total) in findings.totals().items()},
            failures=sorted(findings.failures),
            errors=transcript.errors,
        )
        plays[story.name].append(result)
    # By name, so that the order of a file cannot move an interval.
    stories = {name: StoryResult.of_plays(plays[name]) for name in sorted(plays)}
    cases = {story.name: story for story, _ in played}
    counts = [count for name in stories for count in slice_counts(cases[name], judged[name])]
    return Scores(
        measures=estimates([result.totals for result in stories.values()], provenance.seed),
        # Of the first play, since the later ones find their models' outputs cached.
        cost=_cost([transcript for _, transcript in played[: len(stories)]]),
        failed_calls=sum(len(result.errors) for result in stories.values()),
        provenance=provenance,
        slices=reported(counts, provenance.seed),
        stories=stories,
        query_rows=rows,
        slice_counts=counts,
    )


def score_story(story: Story, transcript: Transcript, *, probed: bool, raw_chat: bool = False) -> Findings:
    """Without probes, the measures that rest on them are absent, since a 0 would read as a good score."""
    judge = Judge(Truth(story, transcript.writes))
    found = concluded(judge, map(judge.assess, transcript.recalls), transcript)
    if not probed:
        found.counts = [count for count in found.counts if not count.measure.startswith(_NEED_PROBES)]
    if raw_chat:
        found.counts = [count for count in found.counts if count.measure not in _NEED_RECORDS]
        found.failures = [failure for failure in found.failures if failure.measure not in _NEED_RECORDS]
    return found


def concluded(judge: Judge, assessed: Iterable[Findings], transcript: Transcript) -> Findings:
    """All that a story counts, given what its recalls showed."""
    not_removed = Findings(failures=list(_not_removed(judge.truth, transcript.unsupported)))
    found, invented = judge.conclude([*assessed, not_removed]), assess_invented(transcript.invented)
    return Findings(found.counts + invented.counts, found.failures + invented.failures)


def _not_removed(truth: Truth, unsupported: set[int]) -> Iterator[Failure]:
    """A memory that the system could not remove is a fault, whether or not a query brought it back."""
    for id, write in truth.writes.items():
        if not write.system_ids:
            continue
        if write.corrected in unsupported:
            yield Failure("stale_corrected", "", id)
        if write.forgotten in unsupported and write.corrected in {inf, *unsupported}:
            yield Failure("leak_forgotten", "", id)


def _query_rows(story: Story, transcript: Transcript, findings: Findings) -> Iterator[dict[str, Any]]:
    mask, measures = Masker(story), defaultdict[str, dict[str, float]](dict)
    for measure, step, amount, total in findings.counts:
        if total:
            measures[step][measure] = amount / total
    truth = Truth(story, transcript.writes)
    rankings = {
        call.ask.step: {
            "wanted": sorted(truth.memories(story.by_id[call.ask.step].relevant)),
            "ranking": [sorted(truth.memories(hit.writes)) for hit in call.hits],
        }
        for call in transcript.recalls
        if call.ask.purpose == "ranking"
    }
    for call in transcript.recalls:
        query = story.by_id[call.ask.step]
        if call.ask.purpose == ("answer" if story.asks_hits(query) else "context"):
            yield {
                "case": story.name,
                "id": query.id,
                "text": mask(query.text),
                "relevant": list(query.relevant),
                "returned": [id for hit in call.hits for id in hit.writes or ["unmapped"]],
                "error": call.error,
                **rankings.get(query.id, {}),
                **measures[query.id],
            }


def _cost(transcripts: Sequence[Transcript]) -> dict[str, float]:
    recalls = [call for transcript in transcripts for call in transcript.recalls]
    answers = [call for call in recalls if call.ask.purpose in ("answer", "context")]
    writes = [call for transcript in transcripts for call in transcript.writes]
    cost = {
        f"{kind}_ms_p{percentile}": float(np.percentile(times, percentile))
        for kind, times in (("recall", [call.ms for call in answers]), ("write", [call.ms for call in writes]))
        for percentile in (50, 95)
        if times
    }
    if answers:
        cost["context_tokens"] = sum(count_tokens(hit.text) for call in answers for hit in call.hits) / len(answers)
    if contexts := [call.memories for call in answers if call.ask.purpose == "context"]:
        cost["context_memories"] = sum(contexts) / len(contexts)
    if calls := [transcript.model_calls for transcript in transcripts if transcript.model_calls is not None]:
        cost["model_calls"] = sum(calls)
    return {name: round(value, 2) for name, value in cost.items()}
