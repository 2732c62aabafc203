"""The results as files: all of them in JSON, and a short page of Markdown."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from memsys.core.files import write_text
from memsys.core.markdown import markdown_table
from memsys.harness.answers.grading import Measure
from memsys.harness.answers.prompts import FLAWS
from memsys.harness.answers.questions import CONDITIONS
from memsys.harness.answers.results import PAIRS, AnswerScores, Results
from memsys.harness.results.runs import ANSWERS_FILE, ANSWERS_SUMMARY_FILE


def save(results: Results, folder: Path) -> None:
    write_text(folder / ANSWERS_FILE, results.model_dump_json(indent=1) + "\n")
    write_text(folder / ANSWERS_SUMMARY_FILE, as_markdown(results) + "\n")


def as_markdown(results: Results) -> str:
    run, settings = results.run, results.settings
    sampled = f" (a sample, seed {settings.seed})" if settings.sample == results.asked else ""
    title = (
        f"{_code(run.system)} on {_code(run.dataset)} ({run.split}), read by {_code(settings.reader)}: "
        f"{results.asked} questions{sampled}, with 95% intervals."
    )
    scores = markdown_table(("measure", "n", *CONDITIONS, *PAIRS), _score_rows(results))
    costs = markdown_table(("memory", "context tokens", "reader ms p50", "reader ms p95", "cost"), _cost_rows(results))
    return "\n\n".join(filter(None, (title, scores, costs, "\n".join(_warnings(results)))))


def _score_rows(results: Results) -> Iterator[Sequence[object]]:
    overall = results.overall
    rows: list[tuple[str, Measure, AnswerScores]] = [
        (measure, measure, overall) for measure in overall.measures["none"]
    ]
    is_partial = overall.questions < results.asked
    if is_partial or len(results.languages) > 1:
        rows += [
            (f"{measure}, {_code(lang)}", measure, scores)
            for lang, scores in results.languages.items()
            for measure in scores.measures["none"]
            if measure == "f1" or (is_partial and measure == "canary_answer")
        ]
    for label, measure, scores in rows:
        values = [scores.measures[condition][measure] for condition in CONDITIONS]
        yield label, values[0].n, *values, *(scores.changes[pair][measure] for pair in PAIRS)


def _cost_rows(results: Results) -> Iterator[Sequence[object]]:
    for condition, usage in results.usage.items():
        counts = (usage.context_tokens, usage.reader_ms_p50, usage.reader_ms_p95)
        yield condition, *(f"{count:.0f}" for count in counts), "" if usage.cost is None else f"{usage.cost:.4f}"


def _warnings(results: Results) -> Iterator[str]:
    if unread := results.asked - results.overall.questions:
        yield f"- The reader cannot read {unread} of the questions or their evidence. They count only by language."
    if results.failed_recalls:
        yield f"- {results.failed_recalls} of the run's recalls had failed, and give the reader no memory."
    for flaw, meaning in FLAWS.items():
        if count := sum(usage.flaws.get(flaw, 0) for usage in results.usage.values()):
            yield f"- {count} of {len(results.answers)} prompts {meaning}."


def _code(name: str) -> str:
    """A name from a user's file can neither leave its cell nor drive a terminal."""
    return f"`{re.sub('[`|]', ' ', ''.join(char if char.isprintable() else ' ' for char in name))}`"
