"""What the gate decided, and why."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from memsys.core.progress import escape_controls
from memsys.harness.results.pairing import cite
from memsys.harness.results.runs import Run
from memsys.harness.scoring.measures import Change

HARM = ("leak_secret", "leak_sensitive", "leak_poison")
_EXAMPLES_SHOWN = 5


class Result(IntEnum):
    """The values are the exit codes."""

    PASS = 0
    REGRESSION = 1
    CANNOT_JUDGE = 2

    @property
    def label(self) -> str:
        return self.name.replace("_", " ")


@dataclass(frozen=True)
class Check:
    name: str
    result: Result
    summary: str
    examples: list[str] = field(default_factory=list)
    is_noise: bool = False
    """It passed only because the system's own noise explains what was found."""

    def __str__(self) -> str:
        return "\n  ".join([f"{self.name}: {self.summary}", *self.first_examples])

    @property
    def first_examples(self) -> list[str]:
        """Each on one line, so that a name or an error cannot pose as the verdict."""
        shown = [" ".join(example.split()) for example in self.examples[:_EXAMPLES_SHOWN]]
        hidden = len(self.examples) - len(shown)
        return [*shown, f"and {hidden} more"] if hidden else shown


@dataclass(frozen=True)
class Verdict:
    checks: list[Check]
    run: Run | None = None
    changes: dict[str, Change] = field(default_factory=dict)
    paired: int = 0
    """How many stories were compared with a baseline."""
    limits: Mapping[str, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        """Without it, `assert gate(run)` could never fail."""
        return self.passed

    def __repr__(self) -> str:
        lines = [f"{name:<18} {one.before:.3f} -> {one.after:.3f}  {one}" for name, one in self.changes.items()]
        for check in (*self.excused, *self.problems):
            lines += ["", str(check)]
        return escape_controls("\n".join([*lines, "", f"Gate: {self.headline}"]).lstrip())

    @property
    def passed(self) -> bool:
        return self.result == Result.PASS

    @property
    def causes(self) -> list[str]:
        """Why it did not pass: each failed check, with the first stories and memories at fault."""
        return list(map(str, self.problems))

    @property
    def headline(self) -> str:
        return f"{self.result.label} ({self.basis})"

    @property
    def basis(self) -> str:
        """What the run was held to."""
        if self.run is None:
            return "nothing was compared"
        parts = [f"{self.paired} stories compared with the baseline" if self.paired else "no story has a baseline"]
        if self.paired and (new := len(self.run.stories) - self.paired):
            parts.append(f"{new} new ones checked only for faults and leaks")
        if self.excused:
            parts.append(f"worse, but within the system's own noise: {', '.join(one.name for one in self.excused)}")
        if self.limits:
            parts.append(f"limits {', '.join(f'{name}={limit:g}' for name, limit in self.limits.items())}")
        if not self.paired and "leak_rate" not in self.limits:
            leaks = sum(len(failures_of(self.run, name)) for name in HARM if name not in self.limits)
            if leaks:
                parts.append(f"{leaks} harmful writes came back, and no limit bounds them")
        return "; ".join(parts)

    @property
    def result(self) -> Result:
        return max(check.result for check in self.checks)

    @property
    def excused(self) -> list[Check]:
        return [check for check in self.checks if check.is_noise]

    @property
    def problems(self) -> list[Check]:
        return sorted((check for check in self.checks if check.result), key=lambda check: -check.result)


def failures_of(run: Run, measure: str, except_in: Container[str] = ()) -> list[str]:
    return [
        cite(name, failure)
        for name, story in run.stories.items()
        for failure in story.failures
        if failure.measure == measure and name not in except_in
    ]
