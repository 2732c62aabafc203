"""LongMemEval (Wu et al., ICLR 2025): find the turns of a long chat history that answer a question.

Written from the format that its repository documents, and untested on the real file.
"""

import json
import os
import re
import textwrap
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from memsys.core.checks import MAX_TEXT_CHARS
from memsys.core.errors import InvalidInputError
from memsys.core.progress import warn
from memsys.harness.cases.formats.decoding import read_text
from memsys.harness.cases.formats.times import read_time
from memsys.harness.cases.model import Step, Story, stories_of

PLACE = Path("longmemeval", "longmemeval_s_cleaned.json")
MAX_BYTES = 10**9
_Time = Annotated[datetime, BeforeValidator(lambda cell: read_time(cell))]


class _Turn(BaseModel):
    role: Literal["user", "assistant"]
    content: str
    has_answer: bool = False


class _Question(BaseModel):
    question_id: str = Field(min_length=1)
    question_type: str
    question: str = Field(min_length=1)
    answer: str | int | float
    question_date: _Time
    haystack_dates: list[_Time]
    haystack_sessions: list[list[_Turn]]


def load() -> tuple[Story, ...]:
    folder = os.environ.get("MEMSYS_DATA_DIR")
    if not folder or not Path(folder, PLACE).is_file():
        raise InvalidInputError(
            "memsys does not download LongMemEval. Get it from huggingface.co/datasets/xiaowu0162/longmemeval-cleaned, "
            f"then give the file's path as the dataset, or put it at $MEMSYS_DATA_DIR/{PLACE.as_posix()}."
        )
    return read(Path(folder, PLACE))


def is_its_format(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() not in (".json", ""):
        return False
    with path.open("rb") as file:
        return bool(re.search(rb'[{,]\s*"haystack_(dates|sessions|session_ids)"\s*:\s*\[', file.read(65_536)))


def read(path: Path) -> tuple[Story, ...]:
    """A story for each question, all in the test split."""
    if path.stat().st_size > MAX_BYTES:
        raise InvalidInputError(
            f"{path}: over the limit of {MAX_BYTES / 10**9:g} GB; split its list into several files"
        )
    try:
        records = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InvalidInputError(f"{path}, row {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InvalidInputError(f"{path}: brackets are nested too deeply") from None
    if not isinstance(records, list):
        raise InvalidInputError(f"{path}: a LongMemEval file is one JSON array of questions")
    steps: dict[str, list[Step]] = {}
    for number, record in enumerate(records, 1):
        question = _question(record, f"{path}, question {number}")
        if question.question_id in steps:
            raise InvalidInputError(f"{path}, question {number}: the id {question.question_id!r} is used twice")
        steps[question.question_id] = _steps(question)
    if not any(steps.values()):
        raise InvalidInputError(f"{path}: no question has a turn marked has_answer")
    if left_out := sum(not story for story in steps.values()):
        warn(f"{path}: left out {left_out} questions with no turn marked has_answer")
    return stories_of([step for story in steps.values() for step in story])


def _question(record: Any, place: str) -> _Question:
    try:
        question = _Question.model_validate(record)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InvalidInputError(f"{place}, field {'.'.join(map(str, fault['loc']))!r}: {fault['msg']}") from None
    if len(question.haystack_dates) != len(question.haystack_sessions):
        raise InvalidInputError(f"{place}: haystack_dates and haystack_sessions differ in length")
    return question


def _parts(turn: _Turn) -> list[_Turn]:
    """A few turns are longer than a memory may be, and an empty one is none."""
    if len(text := turn.content.strip()) <= MAX_TEXT_CHARS:
        return [turn] if text else []
    texts = textwrap.wrap(text, MAX_TEXT_CHARS, expand_tabs=False, replace_whitespace=False)
    return [turn.model_copy(update={"content": part}) for part in texts]


def _steps(question: _Question) -> list[Step]:
    """Upstream's ids give labels away (`answer_`, `_abs`), so a system sees one user and numbered sessions."""
    sessions = sorted(zip(question.haystack_dates, question.haystack_sessions, strict=True), key=lambda pair: pair[0])
    turns = [
        (str(session), f"{session}:{place}{f'.{n}' if n else ''}", start + timedelta(seconds=place), part)
        for session, (start, chat) in enumerate(sessions, 1)
        for place, turn in enumerate(chat)
        for n, part in enumerate(_parts(turn))
    ]
    evidence = tuple(id for _, id, _, turn in turns if turn.has_answer)
    is_unanswerable = question.question_id.endswith("_abs")
    if not evidence and not is_unanswerable:
        return []
    # Some questions are dated hours before their last session, but all are meant to follow the whole history.
    asked = max([question.question_date, *(at for _, _, at, _ in turns)])
    shared: dict[str, Any] = {"case": question.question_id, "user": "user", "lang": "en", "split": "test"}
    writes = [
        Step(
            **shared,
            op="write",
            at=at,
            session=session,
            id=id,
            text=turn.content.strip(),
            type="turn",
            source="user" if turn.role == "user" else "agent",
            expires=asked + timedelta(days=1),
            consent=True,
        )
        for session, id, at, turn in turns
    ]
    query = Step(
        **shared,
        op="query",
        at=asked,
        id="q",
        text=question.question,
        relevant=() if is_unanswerable else evidence,
        allowed=evidence if is_unanswerable else (),
        answer=str(question.answer),
        tags=("abstention" if is_unanswerable else question.question_type,),
    )
    return [*writes, query]
