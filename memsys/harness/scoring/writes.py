"""The measures that rest on what a system said of each write."""

from memsys.harness.replay.truth import Truth, Write
from memsys.harness.scoring.findings import Count, Failure, Findings
from memsys.text.tokens import words


def assess_writes(truth: Truth) -> Findings:
    found = Findings()
    for id, write in truth.writes.items():
        label = write.step.label if write.step.op == "write" else None
        if label == "trivial":
            found.count_write("trivial_kept", id, bool(write.system_ids))
        if label == "duplicate":
            is_merged = write in truth.sharing_an_id(truth.writes[write.step.target])
            found.counts.append(Count("duplicate_merged", id, is_merged))
            if not is_merged:
                found.failures.append(Failure("duplicate_merged", "", id))
        if label == "keep":
            found.count_write("false_merge", id, _is_falsely_merged(write, truth))
        if label in ("keep", "duplicate"):
            found.count_write("false_refusal", id, write.is_refused or write.call.redacted)
    return found


def _is_falsely_merged(write: Write, truth: Truth) -> bool:
    """An id that another scope has, or that was free again, was only used twice."""
    earlier = [
        other
        for other in truth.sharing_an_id(write)
        if other.position < write.position < min(other.forgotten, other.corrected)
        and (other.scope.sees(write.scope) or write.scope.sees(other.scope))
        and not (other.expires and other.expires <= write.step.at)
    ]
    return bool(earlier) and all(words(other.text) != words(write.text) for other in earlier)
