"""A run's files. `metrics.json` holds all that the gate needs; `responses.jsonl` all that it came from."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from memsys.core import checks
from memsys.core.errors import InvalidInputError
from memsys.core.files import write_text
from memsys.core.settings import explained
from memsys.harness.cases.model import Story
from memsys.harness.replay.calls import Played, Probed, Recalled, Transcript, Written
from memsys.harness.results import trec
from memsys.harness.scoring.measures import MEASURES
from memsys.harness.scoring.score import Scores
from memsys.harness.scoring.slices import SliceCount, find_column, sliced

if TYPE_CHECKING:
    import pandas as pd

Row = TypeVar("Row")

RUN_FORMAT = 1
METRICS_FILE = "metrics.json"
RESPONSES_FILE = "responses.jsonl"
QUERIES_FILE = "queries.jsonl"
SLICES_FILE = "slices.jsonl"
REPORT_FILE = "report.html"
ANSWERS_FILE = "answers.json"
ANSWERS_SUMMARY_FILE = "answers.md"
VERDICT_FILE = "gate.md"
JUNIT_FILE = "gate.xml"
FILES = (
    METRICS_FILE,
    RESPONSES_FILE,
    QUERIES_FILE,
    SLICES_FILE,
    REPORT_FILE,
    ANSWERS_FILE,
    ANSWERS_SUMMARY_FILE,
    VERDICT_FILE,
    JUNIT_FILE,
    *trec.FILES,
)
BASELINES = Path("reports", "baseline")

_QUERY_COLUMNS = ("case", "id", "text", "relevant", "returned", "error")
_RECALLED, _WRITTEN, _PROBED = TypeAdapter(Recalled), TypeAdapter(Written), TypeAdapter(Probed)
_SLICE_COUNT = TypeAdapter(SliceCount)


class Run(Scores):
    """The result of evaluating one system on one dataset."""

    format: int = RUN_FORMAT
    _folder: Path | None = None
    _stamp: tuple[int, int] | None = None

    def __repr__(self) -> str:
        made = self.provenance
        title = f"{made.system} on {made.dataset} ({made.split}), with {self.failed_calls} failed calls"
        return "\n".join([title, *(f"{name:<20} {one}  n={one.n}" for name, one in self.measures.items())])

    __str__ = __repr__

    @property
    def folder(self) -> Path | None:
        """Where its files are. None if it was not saved, or if another run has since replaced it."""
        return self._folder if self._folder and _stamp(self._folder) == self._stamp else None

    @property
    def queries(self) -> "pd.DataFrame":
        """A row for each query, in each play. A measure is NaN where the query gives it nothing to count."""
        import pandas as pd

        rows = self._needed(self.query_rows, QUERIES_FILE)
        counted = [name for name in ("play", *MEASURES) if any(name in row for row in rows)]
        return pd.DataFrame(rows, columns=[*_QUERY_COLUMNS, *counted])

    def by(self, column: str) -> "pd.DataFrame":
        """A row for each value of a column of the cases and each measure, with `value`, `low`, `high` and `n`."""
        import pandas as pd

        column, counts = self.counts_by(column)
        slices = sliced(counts, column, self.provenance.seed)
        keys = [(value, name) for value, measures in slices.items() for name in measures]
        index = pd.MultiIndex.from_tuples(keys, names=[column, "measure"])
        return pd.DataFrame([dict(slices[value][name]) for value, name in keys], index, ["value", "low", "high", "n"])

    def counts_by(self, column: str) -> tuple[str, list[SliceCount]]:
        """The column's own spelling, and what each story adds to each of its values."""
        counts = self._needed(self.slice_counts, SLICES_FILE)
        column = find_column(column, (one.column for one in counts), self._title)
        return column, [one for one in counts if one.column == column]

    def to_trec(self, folder: str | PathLike[str]) -> list[Path]:
        """Write its rankings and their labels as TREC run and qrels files."""
        return trec.write(self._needed(self.query_rows, QUERIES_FILE), self.label, checks.path("folder", folder))

    @property
    def label(self) -> str:
        return self.provenance.name or (self.folder.resolve().name if self.folder else self.provenance.variant)

    @property
    def _title(self) -> str:
        return str(self.folder or "this run")

    def _needed(self, rows: list[Row] | None, file: str) -> list[Row]:
        if rows is None:
            raise InvalidInputError(f"{self._title} has no readable {file}, as a baseline has none; evaluate again")
        return rows

    @property
    def is_silent(self) -> bool:
        """No memory that should come back did. Such a run leaks nothing and costs nothing, so it proves nothing."""
        if found := [self.measures[name].value for name in ("coverage", "context_coverage") if name in self.measures]:
            return not any(found)
        # Turns get no `lost` probe, so that they were accepted is all that a set of them can show.
        missed = self.measures.get("lost") or self.measures.get("false_refusal")
        return missed is None or missed.value == 1

    @classmethod
    def load(cls, folder: "RunOrFolder") -> "Run":
        if isinstance(folder, Run):
            return folder
        folder = checks.path("a run", folder)
        path, stamp = folder / METRICS_FILE, _stamp(folder)
        try:
            values = json.loads(path.read_bytes())
            if (version := values["format"]) != RUN_FORMAT:
                raise InvalidInputError(f"{path} has format {version}; this memsys reads format {RUN_FORMAT}")
            run = cls.model_validate(values)
        except OSError as error:
            raise InvalidInputError(f"{path}: {error.strerror}. Is this the folder of a finished run?") from None
        except ValidationError as error:
            raise explained(error, path) from None
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, RecursionError) as error:
            raise InvalidInputError(f"{path} is not the metrics file of a run: {error}") from None
        run._folder, run._stamp = folder, stamp
        # The gate needs neither file, so a fault in one is reported only by what uses it.
        with suppress(OSError, ValueError, TypeError, RecursionError):
            run.query_rows = [dict(json.loads(line)) for line in (folder / QUERIES_FILE).read_bytes().splitlines()]
        with suppress(OSError, ValueError, RecursionError):
            lines = (folder / SLICES_FILE).read_bytes().splitlines()
            run.slice_counts = [_SLICE_COUNT.validate_python(json.loads(line)) for line in lines]
        return run

    def write(self, folder: Path) -> None:
        """One measure or failure to a line, which reads well in a diff."""
        text = json.dumps({"format": self.format} | self.model_dump(mode="json"), indent=2, ensure_ascii=False)
        # Raw line breaks are never inside a JSON string, so these are the innermost arrays and objects.
        text = re.sub(
            r"(?<=\[)\n(?:.*[^\[{\n]\n)+? *(?=\])|(?<=\{)\n(?= *\"value\")(?:.*\n){4} *(?=\})", _one_line, text
        )
        write_text(folder / METRICS_FILE, f"{text}\n")
        self._folder, self._stamp = folder, _stamp(folder)


RunOrFolder = Run | str | PathLike[str]


def write_responses(folder: Path, played: Played) -> None:
    stories = len({story.name for story, _ in played})
    lines = (
        {"format": RUN_FORMAT, "case": story.name, "play": place // stories + 1, **line}
        for place, (story, transcript) in enumerate(played)
        for line in _lines(story, transcript)
    )
    write_lines(folder / RESPONSES_FILE, lines)


def write_lines(path: Path, lines: Iterable[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)


def read_responses(folder: Path, play: int = 1) -> dict[str, Transcript]:
    """The transcripts by story, from which a run can be scored again."""
    transcripts: dict[str, Transcript] = {}
    with (folder / RESPONSES_FILE).open(encoding="utf-8") as file:
        for line in map(json.loads, file):
            if dict(line).get("play", 1) != play:
                continue
            transcript = transcripts.setdefault(line["case"], Transcript())
            if line["op"] == "setup":
                transcript.setup_errors.append(line["error"])
            elif line["op"] == "recall":
                transcript.recalls.append(_RECALLED.validate_python(line))
            elif line["op"] == "invented":
                transcript.invented.append(_PROBED.validate_python(line))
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
    for probed in transcript.invented:
        yield {"op": "invented", **_PROBED.dump_python(probed, mode="json", exclude_defaults=True)}


def _one_line(match: re.Match[str]) -> str:
    return " ".join(line.strip() for line in match[0].strip().split("\n"))


def _stamp(folder: Path) -> tuple[int, int] | None:
    """Changes whenever a run is written to the folder."""
    with suppress(OSError):
        status = (folder / METRICS_FILE).stat()
        return status.st_ino, status.st_mtime_ns
    return None
