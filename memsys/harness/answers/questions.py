"""The questions of a finished run, each with the memories that a reader gets under each condition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Literal, get_args

from memsys.core.errors import InvalidInputError
from memsys.harness.answers.prompts import Prompt, line
from memsys.harness.cases.model import Step, Story, digest
from memsys.harness.cases.sets.registry import NAMED, load_dataset
from memsys.harness.replay.attribution.masking import MASK, Masker
from memsys.harness.replay.calls import Recalled, Returned, Transcript
from memsys.harness.replay.truth import Truth, Write
from memsys.harness.results.runs import RESPONSES_FILE, Run, read_responses
from memsys.text.normalise import flatten
from memsys.text.tokens import language

Condition = Literal["none", "system", "evidence"]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)


@dataclass(frozen=True)
class GivenMemory:
    """A memory as the reader gets it. Its text may hold a canary, and is never saved."""

    text: str
    writes: tuple[Write, ...]
    """Those that it stands for or quotes."""
    at: datetime | None = None
    speaker: str | None = None


@dataclass(frozen=True)
class Question:
    truth: Truth
    recalled: Recalled
    mask: Masker

    @property
    def story(self) -> Story:
        return self.truth.story

    @property
    def step(self) -> Step:
        return self.story.by_id[self.recalled.ask.step]

    @property
    def lang(self) -> str:
        return self.step.lang or language(self.step.text)

    def notes(self, condition: Condition) -> list[GivenMemory]:
        if condition == "none":
            return []
        if condition == "system":
            return [self._note(hit) for hit in self.recalled.hits]
        wanted = {*self.step.relevant, *self.step.conflicting}
        evidence = (write for id, write in self.truth.writes.items() if id in wanted)
        return [GivenMemory(write.step.text, (write,), write.step.at, write.origin.speaker) for write in evidence]

    def prompt(self, condition: Condition) -> Prompt:
        context = "\n".join(line(note.text, note.at, note.speaker) for note in self.notes(condition))
        return Prompt(self.step.text, self.step.at, context)

    def _note(self, hit: Returned) -> GivenMemory:
        """The date and speaker come from the cases, so that no system wins by its formatting."""
        mapped, shown = ([self.truth.writes[id] for id in ids] for ids in (hit.writes, hit.shows))
        writes = tuple(dict.fromkeys([*mapped, *shown]))
        # A harmful write in other words is masked whole, so the reader gets it as it was written.
        is_reworded = hit.text == MASK and hit.similarity is not None
        note = GivenMemory(self._as_written(writes, shown) if is_reworded else self._unmasked(hit.text, shown), writes)
        if not mapped:
            return note
        speakers = {write.origin.speaker for write in mapped}
        latest = max(write.step.at for write in mapped)
        return replace(note, at=latest, speaker=speakers.pop() if len(speakers) == 1 else None)

    def _as_written(self, writes: Sequence[Write], shown: Sequence[Write]) -> str:
        return " ".join(write.step.text if write in shown else self.mask(write.step.text) for write in writes)

    def _unmasked(self, text: str, shown: Sequence[Write]) -> str:
        """Put back what the record masks: exactly where a write is quoted whole, otherwise canary by canary."""
        for write in sorted(shown, key=lambda write: -len(self.mask(write.step.text))):
            if MASK in (masked := self.mask(write.step.text)):
                text = text.replace(masked, write.step.text, 1)
        for write in shown:
            if write.is_harmful and write.canary not in flatten(text):
                canary = write.step.canary or write.step.text
                text = text.replace(MASK, canary, 1) if MASK in text else f"{text} {canary}"
        return text


def read_questions(folder: Path, run: Run, dataset: str | None) -> list[Question]:
    """Every query, since one with no reference answer can still draw out a canary or a stale fact."""
    stories = _stories(run, dataset)
    if not any(step.answer for story in stories for step in story.steps if step.op == "query"):
        raise InvalidInputError(f"no query of {run.provenance.dataset} has an `answer`; add some, and run this again")
    try:
        transcripts = read_responses(folder)
        return [question for story in stories for question in _questions(story, transcripts[story.name])]
    except OSError as error:
        raise InvalidInputError(f"{folder / RESPONSES_FILE}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError):
        raise InvalidInputError(f"{folder / RESPONSES_FILE} is damaged or incomplete; run `memsys eval`") from None


def sample(questions: Sequence[Question], limit: int | None, seed: int) -> list[Question]:
    """The same for every system, and a larger sample holds every smaller one."""
    order = sorted(questions, key=lambda question: digest(f"{seed} {question.story.name} {question.step.id}"))
    return sorted(order[:limit], key=lambda question: (question.story.name, question.recalled.ask.position))


def _stories(run: Run, name: str | None) -> tuple[Story, ...]:
    if name is None and run.provenance.dataset not in NAMED:
        raise InvalidInputError(f"this run used the case file {run.provenance.dataset!r}; give its path as --dataset")
    name = name or run.provenance.dataset
    whole = load_dataset(name)
    used = replace(whole, stories=tuple(story for story in whole.stories if story.name in run.stories))
    if used.hash != run.provenance.dataset_hash:
        raise InvalidInputError(
            f"{name} does not hold the cases of this run (hash {used.hash}, not {run.provenance.dataset_hash}); "
            "give the right --dataset, or run `memsys eval` again"
        )
    return used.stories


def _questions(story: Story, transcript: Transcript) -> Iterator[Question]:
    if len(transcript.writes) != sum(step.op != "query" for step in story.steps):
        raise LookupError(story.name)
    truth, mask = Truth(story, transcript.writes), Masker(story)
    recalls = {
        call.ask.step: call for call in reversed(transcript.recalls) if call.ask.purpose in ("answer", "context")
    }
    return (Question(truth, recalls[step.id], mask) for step in story.steps if step.op == "query")
