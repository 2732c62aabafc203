"""Put the questions to a reader, and note each graded answer at once so that a run can resume."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from memsys.core.progress import progress
from memsys.harness.answers.grading import Answer, grade
from memsys.harness.answers.prompts import AnswerReader, Prompt
from memsys.harness.answers.questions import CONDITIONS, Condition, Question
from memsys.harness.cases.model import digest

ANSWERS_FORMAT = 1
# Raise it when grading changes: a withheld answer cannot be graded again.
_GRADING = 2
PROGRESS_FILE = "answers-progress.jsonl"


class _SavedAnswer(BaseModel):
    format: int
    key: str
    answer: Answer


def ask(questions: Sequence[Question], reader: AnswerReader, folder: Path, batch: int) -> list[Answer]:
    """An answer to each question under each condition. Equal prompts are asked once."""
    path = folder / PROGRESS_FILE
    tasks = {_key(question, when, reader): (question, when) for question in questions for when in CONDITIONS}
    done = _read_progress(path)
    waiting: defaultdict[str, list[str]] = defaultdict(list)
    prompts: dict[str, Prompt] = {}
    for key, (question, condition) in tasks.items():
        if key not in done:
            prompt = question.prompt(condition)
            prompts[prompt.text] = prompt
            waiting[prompt.text].append(key)
    # By length, so that a batch needs little padding.
    queue = sorted(prompts.values(), key=lambda prompt: len(prompt.text))
    batches = [queue[start : start + batch] for start in range(0, len(queue), batch)]
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8", buffering=1) as file:
        if batches and file.tell() and not path.read_bytes().endswith(b"\n"):
            file.write("\n")
        for some in progress(batches, "answers", "batch"):
            for prompt, reply in zip(some, reader.answer(some), strict=True):
                for key in waiting[prompt.text]:
                    done[key] = grade(*tasks[key], reply)
                    file.write(_SavedAnswer(format=ANSWERS_FORMAT, key=key, answer=done[key]).model_dump_json() + "\n")
    return [done[key] for key in tasks]


def _key(question: Question, condition: Condition, reader: AnswerReader) -> str:
    """All that an answer and its grades depend on. The story's hash leaves out references and languages."""
    story, step = question.story, question.step
    sources = [[write.step.id for write in note.writes] for note in question.notes(condition)]
    asked = [_GRADING, reader.identity, condition, question.prompt(condition).text, sources]
    return digest(json.dumps([*asked, story.name, story.hash, step.id, step.answer, question.lang]))


def _read_progress(path: Path) -> dict[str, Answer]:
    """A line that is cut short, or of another format, is asked again."""
    done = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValidationError):
            if (entry := _SavedAnswer.model_validate_json(line)).format == ANSWERS_FORMAT:
                done[entry.key] = entry.answer
    return done
