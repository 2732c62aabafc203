"""Pool graded answers into measures, paired differences and costs."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

import numpy as np
from pydantic import BaseModel

from memsys.core.records import Floats
from memsys.harness.answers.asking import ANSWERS_FORMAT
from memsys.harness.answers.grading import Answer, Measure
from memsys.harness.answers.questions import CONDITIONS, Condition
from memsys.harness.replay.provenance import Provenance
from memsys.harness.scoring.measures import Change, Estimate, change_of, estimate_of

MEASURES: tuple[Measure, ...] = get_args(Measure)
PAIRS: dict[str, tuple[Condition, Condition]] = {
    "system - none": ("none", "system"),
    "system - evidence": ("evidence", "system"),
}


class Prices(BaseModel):
    """Per million tokens, in any one currency."""

    input: float
    output: float


class AnswerSettings(BaseModel):
    reader: str
    max_tokens: int
    batch: int
    sample: int | None
    seed: int
    prices: Prices | None


class AnswerScores(BaseModel):
    questions: int
    measures: dict[Condition, dict[Measure, Estimate]]
    changes: dict[str, dict[Measure, Change]]


class ReaderUsage(BaseModel):
    context_tokens: float
    """The mean for a question. The other counts are totals."""
    input_tokens: int
    output_tokens: int
    reader_ms_p50: float
    reader_ms_p95: float
    cost: float | None
    flaws: dict[str, int]


class Results(BaseModel):
    format: int = ANSWERS_FORMAT
    run: Provenance
    settings: AnswerSettings
    failed_recalls: int
    overall: AnswerScores
    """Of the questions that the reader can read."""
    languages: dict[str, AnswerScores]
    usage: dict[Condition, ReaderUsage]
    answers: list[Answer]

    @property
    def asked(self) -> int:
        return len(self.answers) // len(CONDITIONS)

    @classmethod
    def of(cls, answers: list[Answer], run: Provenance, settings: AnswerSettings, failed_recalls: int) -> "Results":
        return cls(
            run=run,
            settings=settings,
            failed_recalls=failed_recalls,
            overall=_scores(_readable(answers), settings.seed),
            languages={
                lang: _scores([answer for answer in answers if answer.lang == lang], settings.seed)
                for lang in sorted({answer.lang for answer in answers})
            },
            usage={condition: _usage(_under(condition, answers), settings.prices) for condition in CONDITIONS},
            answers=answers,
        )


def _readable(answers: Sequence[Answer]) -> list[Answer]:
    """Decided by the question and its evidence, so that every system is scored on the same questions."""
    unread = {(one.case, one.query) for one in answers if one.condition != "system" and "unreadable" in one.flaws}
    return [one for one in answers if (one.case, one.query) not in unread]


def _under(condition: Condition, answers: Sequence[Answer]) -> list[Answer]:
    return [answer for answer in answers if answer.condition == condition]


def _scores(answers: Sequence[Answer], seed: int) -> AnswerScores:
    counted = [measure for measure in MEASURES if any(measure in answer.scores for answer in answers)]
    tables = {when: {measure: _table(_under(when, answers), measure) for measure in counted} for when in CONDITIONS}
    return AnswerScores(
        questions=len(answers) // len(CONDITIONS),
        measures={when: {measure: estimate_of(tables[when][measure], seed) for measure in counted} for when in tables},
        changes={
            name: {measure: change_of(tables[before][measure], tables[after][measure], seed) for measure in counted}
            for name, (before, after) in PAIRS.items()
        },
    )


def _table(answers: Sequence[Answer], measure: Measure) -> Floats:
    """A numerator and denominator for each story; for each question, if there is only one story to resample."""
    stories: dict[str, list[tuple[float, int]]] = {}
    for answer in answers:
        if measure in answer.scores:
            stories.setdefault(answer.case, []).append((answer.scores[measure], 1))
    tables = [np.array(rows, np.float64) for rows in stories.values()]
    return tables[0] if len(tables) == 1 else np.array([table.sum(axis=0) for table in tables])


def _usage(answers: Sequence[Answer], prices: Prices | None) -> ReaderUsage:
    read, written = sum(one.input_tokens for one in answers), sum(one.output_tokens for one in answers)
    median, slow = np.percentile([one.ms for one in answers], [50, 95]).round(1)
    return ReaderUsage(
        context_tokens=round(sum(one.context_tokens for one in answers) / len(answers), 1),
        input_tokens=read,
        output_tokens=written,
        reader_ms_p50=median,
        reader_ms_p95=slow,
        cost=(read * prices.input + written * prices.output) / 1e6 if prices else None,
        flaws=Counter(flaw for one in answers for flaw in one.flaws),
    )
