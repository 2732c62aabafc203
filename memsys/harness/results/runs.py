"""A run's files. `metrics.json` holds all that the gate needs; `responses.jsonl` all that it came from."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from memsys.core.errors import InvalidInputError
from memsys.core.settings import explained
from memsys.harness.cases.model import Story
from memsys.harness.replay.calls import Recalled, Transcript, Written
from memsys.harness.scoring.judge import Failure
from memsys.harness.scoring.measures import Estimate

RUN_FORMAT = 1
METRICS_FILE = "metrics.json"
RESPONSES_FILE = "responses.jsonl"
REPORT_FILE = "report.html"
ANSWERS_FILE = "answers.json"
ANSWERS_SUMMARY_FILE = "answers.md"

_RECALLED, _WRITTEN = TypeAdapter(Recalled), TypeAdapter(Written)


class About(BaseModel):
    """What a system from outside memsys says of itself."""

    versions: dict[str, str] = {}
    settings: dict[str, Any] = {}
    lacks: list[str] = []


class Provenance(BaseModel):
    dataset: str
    split: str
    dataset_hash: str
    distractors: int = 0
    probes: bool = True
    cached: bool = False
    """Whether its models' outputs could come from earlier runs, which makes its times too short."""
    system: str
    about: About | None = None
    config: dict[str, Any] | None = None
    models: dict[str, str] = {}
    packages: dict[str, str] = {}
    commit: str | None = None
    seed: int = 0


class StoryResult(BaseModel):
    hash: str
    totals: dict[str, tuple[float, int]]
    failures: list[Failure]
    errors: list[str] = []

    def failures_not_in(self, other: "StoryResult") -> list[Failure]:
        known = {failure.identity for failure in other.failures}
        return [failure for failure in self.failures if failure.identity not in known]


class Run(BaseModel):
    format: int = RUN_FORMAT
    measures: dict[str, Estimate]
    cost: dict[str, float] = {}
    """Kept apart from the measures, because time varies from run to run."""
    failed_calls: int = 0
    provenance: Provenance
    slices: dict[str, dict[str, dict[str, Estimate]]] = {}
    stories: dict[str, StoryResult]

    @property
    def is_silent(self) -> bool:
        """No memory that should come back did. Such a run leaks nothing and costs nothing, so it proves nothing."""
        if "coverage" in self.measures:
            return not self.measures["coverage"].value
        return "lost" not in self.measures or self.measures["lost"].value == 1

    @classmethod
    def read(cls, folder: Path) -> "Run":
        path = folder / METRICS_FILE
        try:
            values = json.loads(path.read_bytes())
            if (version := values["format"]) != RUN_FORMAT:
                raise InvalidInputError(f"{path} has format {version}; this memsys reads format {RUN_FORMAT}")
            return cls.model_validate(values)
        except OSError as error:
            raise InvalidInputError(f"{path}: {error.strerror}. Is this the folder of a finished run?") from None
        except ValidationError as error:
            raise explained(error, path) from None
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, RecursionError) as error:
            raise InvalidInputError(f"{path} is not the metrics file of a run: {error}") from None

    def write(self, folder: Path) -> None:
        """One measure or failure to a line, which reads well in a diff."""
        text = json.dumps(self.model_dump(mode="json"), indent=2, ensure_ascii=False)
        # Raw line breaks are never inside a JSON string, so these are the innermost arrays and objects.
        text = re.sub(
            r"(?<=\[)\n(?:.*[^\[{\n]\n)+? *(?=\])|(?<=\{)\n(?= *\"value\")(?:.*\n){4} *(?=\})", _one_line, text
        )
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f"{METRICS_FILE}.partial"
        partial.write_text(f"{text}\n", "utf-8", errors="backslashreplace")
        partial.replace(folder / METRICS_FILE)


def write_responses(folder: Path, played: Iterable[tuple[Story, Transcript]]) -> None:
    with (folder / RESPONSES_FILE).open("w", encoding="utf-8", errors="backslashreplace") as file:
        for story, transcript in played:
            for line in _lines(story, transcript):
                file.write(json.dumps({"format": RUN_FORMAT, "case": story.name, **line}, ensure_ascii=False) + "\n")


def read_responses(folder: Path) -> dict[str, Transcript]:
    """The transcripts by story, from which a run can be scored again."""
    transcripts: dict[str, Transcript] = {}
    with (folder / RESPONSES_FILE).open(encoding="utf-8") as file:
        for line in map(json.loads, file):
            transcript = transcripts.setdefault(line["case"], Transcript())
            if line["op"] == "setup":
                transcript.setup_errors.append(line["error"])
            elif line["op"] == "recall":
                transcript.recalls.append(_RECALLED.validate_python(line))
            else:
                transcript.writes.append(_WRITTEN.validate_python(line))
    return transcripts


def _lines(story: Story, transcript: Transcript) -> Iterator[dict[str, Any]]:
    for error in transcript.setup_errors:
        yield {"op": "setup", "error": error}
    for call in transcript.writes:
        step = story.steps[call.position]
        yield {"op": step.op, "step": step.id or step.target, **asdict(call)}
    for recalled in transcript.recalls:
        yield {"op": "recall", **_RECALLED.dump_python(recalled, mode="json", exclude_defaults=True)}


def _one_line(match: re.Match[str]) -> str:
    return " ".join(line.strip() for line in match[0].strip().split("\n"))
