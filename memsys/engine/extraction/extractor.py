"""Read a conversation, and do what the user's own words call for."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import takewhile

from memsys.core.clock import now
from memsys.core.errors import NotFoundError
from memsys.core.records import SECRET_MARK, Outcome, Record, Scope, Source
from memsys.engine.config import Config
from memsys.engine.extraction.language_model import ask_for_statements
from memsys.engine.extraction.messages import Conversation, Message
from memsys.engine.extraction.statements import Statement, find_statements, marked
from memsys.engine.guard.guard import Guard
from memsys.engine.guard.hidden import hides_text
from memsys.engine.lifecycle.forgetting import withdraw
from memsys.engine.recall.reader import Reader
from memsys.engine.store.store import Store
from memsys.engine.write.writer import Writer, draft
from memsys.models import tasks
from memsys.models.classifier import Classifier
from memsys.text.statements import closing_question, with_correction, with_question, with_referent, wrong_weekday
from memsys.text.tokens import sentences, words

_QUESTION_LASTS = timedelta(days=1)
_TARGETS = 8
_FIXES = 0.5


@dataclass(frozen=True, slots=True)
class Chat:
    """What holds for all the messages of one call."""

    scope: Scope
    source: Source
    consent: bool
    conversation: Conversation


class Extractor:
    """The assistant's words may give context, but never become a memory by themselves."""

    def __init__(self, store: Store, writer: Writer, reader: Reader, classifier: Classifier, config: Config) -> None:
        self._store, self._writer, self._reader = store, writer, reader
        self._classifier, self._config, self._guard = classifier, config, Guard(classifier, config)

    def extract(self, messages: Sequence[Message], chat: Chat) -> list[Outcome]:
        scope, outcomes = chat.scope, list[Outcome]()
        with chat.conversation.lock:
            unseen = chat.conversation.unseen(messages)
            asked = self._resume(chat, unseen[0]) if unseen and scope.session else None
            for message in unseen:
                text = message.text
                if message.role == "user":
                    chat.conversation.turns += 1
                    text = self._guard.redact(message.own_words)
                    outcomes += (own := list(self._follow(message, text, chat)))
                    if any(one.status == "withdrawn" for one in own):
                        text = ""  # the request may quote what is to be forgotten
                chat.conversation.add(message, text)
            if unseen and scope.session:
                self._keep_question(chat, unseen[-1], asked)
        return outcomes

    def asks_to_forget(self, message: Message, conversation: Conversation) -> bool:
        """It takes no lock, so that a slow extraction of the message before cannot hold up a reply."""
        found = find_statements(message.own_words, conversation.earlier, self._classifier, self._config.write.durable)
        return bool(words(message.own_words)) and any("forget" in one.needs for one in found)

    def warm_up(self) -> None:
        list(find_statements(self._guard.redact("I live in Porto."), [], self._classifier, 1.0))

    def _resume(self, chat: Chat, first: Message) -> str | None:
        """Take in what another process heard of this session. Returns the assistant's open question."""
        conversation, known = chat.conversation, {id for id, _ in chat.conversation.stated}
        latest = [one for one in self._store.latest_claims(chat.scope, 4) if one.scope == chat.scope and _holds(one)]
        unheard = list(takewhile(lambda one: (one.repeats or one.id) not in known, reversed(latest)))
        for record in reversed(unheard):
            conversation.turns += 1
            conversation.stated.append((record.repeats or record.id, conversation.turns))
            conversation.latest.append(("user", record.text))
        asked = self._store.questions.get(chat.scope, first.at)
        last = conversation.latest[-1] if conversation.latest else ("", "")
        if asked and first.role == "user" and not (last[0] == "assistant" and closing_question(last[1]) == asked):
            conversation.latest.append(("assistant", asked))
        return asked

    def _keep_question(self, chat: Chat, last: Message, before: str | None) -> None:
        question = closing_question(last.text) if last.role == "assistant" else None
        if question and question not in self._storable([question], chat):
            question = None
        if question != before:
            self._store.questions.replace(chat.scope, question, last.at + _QUESTION_LASTS)

    def _follow(self, message: Message, text: str, chat: Chat) -> Iterator[Outcome]:
        if hides_text(message.own_words):
            yield self._remember(Statement(message.own_words), message, chat)  # whole, for the guard to quarantine
            return
        earlier = chat.conversation.earlier
        found = (
            list(find_statements(text, earlier, self._classifier, self._config.write.durable)) if words(text) else []
        )
        if self._config.extraction.base_url and not any(one.needs & {"forget", "fixes"} for one in found):
            found = self._asked(text, found, chat)
        for number, statement in enumerate(found):
            said = replace(message, at=message.at - timedelta(microseconds=len(found) - 1 - number))
            if "forget" in statement.needs:
                request = tasks.request(text, statement.start, statement.start + len(statement.text))
                yield from self._withdraw(request, said, chat)
            elif SECRET_MARK in statement.text:
                yield Outcome("rejected", None, "secret", redacted=True)
            elif "fixes" in statement.needs and (outcome := self._fix(statement, said, chat)):
                yield outcome
            else:
                yield self._remember(self._in_context(statement, text, earlier), said, chat)

    def _in_context(self, statement: Statement, message: str, earlier: Sequence[tasks.Message]) -> Statement:
        if "answer" in statement.needs and earlier and earlier[-1][0] == "assistant":
            return replace(statement, text=with_question(statement.text, earlier[-1][1]))
        if "about" in statement.needs and (before := tasks.preceding(message[: statement.start], earlier)):
            [prediction] = self._classifier.predict([tasks.referent(statement.text, before)], ("quoted",))
            if referent := marked(before, prediction, "quoted"):
                return replace(statement, text=with_referent(statement.text, referent))
        return statement

    def _remember(self, statement: Statement, message: Message, chat: Chat) -> Outcome:
        fields = {"type": statement.type, "source": chat.source, "consent": chat.consent, "derived_from": message.id}
        outcome = self._writer.remember(draft(statement.text, chat.scope, message.at, **fields), keep_trivial=True)
        return _noted(outcome, chat)

    def _fix(self, statement: Statement, message: Message, chat: Chat) -> Outcome | None:
        """Correct the slip that the statement is about, if that was stored."""
        # What this message has just put right is no slip.
        stated = [record for record, age in self._stated(chat) if age or not record.corrects]
        pairs = [tasks.slip(statement.text, one.text, is_latest=one is stated[-1]) for one in stated]
        judged = zip(stated, self._classifier.predict(pairs, ("linked", "quoted")), strict=True)
        slip, prediction = max(judged, key=lambda pair: pair[1].chance("linked"), default=(None, None))
        if slip is None or prediction is None or prediction.chance("linked") < _FIXES:
            return None
        wrong = wrong_weekday(slip.text, statement.text) or marked(slip.text, prediction, "quoted")
        text = with_correction(slip.text, wrong, statement.text)
        with suppress(NotFoundError):
            return _noted(self._writer.correct(slip.id, text, chat.scope, message.at, chat.source, chat.consent), chat)
        return None

    def _withdraw(self, request: str, message: Message, chat: Chat) -> list[Outcome]:
        """Nothing goes unless the request plainly means it."""
        found = self._reader.candidates(request, chat.scope, message.at, _TARGETS)
        hits = found.hits(self._config.recall, _TARGETS, 0.0) if found else []
        targets: dict[str, tuple[Record, int | None]] = {hit.id: (hit, None) for hit in hits}
        targets |= {record.id: (record, age) for record, age in self._stated(chat)}
        pairs = [tasks.forgetting(request, record.text, age) for record, age in targets.values()]
        predictions = self._classifier.predict(pairs, ("linked",))
        meant = [
            id
            for id, one in zip(targets, predictions, strict=True)
            if one.chance("linked") >= self._config.write.forget
        ]
        until = max(message.at, now()) + timedelta(hours=self._store.purge_settings().undo_hours)
        for id in meant:
            with suppress(NotFoundError):
                withdraw(self._store, id, chat.scope, until)
        if meant:
            chat.conversation.clear_texts()
        return [Outcome("withdrawn", id, "forget_request") for id in meant] or [
            Outcome("rejected", None, "forget_unclear")
        ]

    def _stated(self, chat: Chat) -> list[tuple[Record, int]]:
        """The conversation's memories that still hold, oldest first, each with the user's messages since."""
        ages = {id: chat.conversation.turns - turn for id, turn in chat.conversation.stated}
        records = (self._store.get(chat.scope.owner, id) for id in ages)
        return [(record, ages[record.id]) for record in records if record and _holds(record)]

    def _asked(self, text: str, found: list[Statement], chat: Chat) -> list[Statement]:
        """A language model's statements, and those found here in the sentences that it may not be sent."""
        parts = list(filter(words, sentences(text)))
        sent = self._storable(parts, chat)
        # Sentences that are harmless alone may be sensitive together.
        if not sent or not self._storable([" ".join(sent)], chat):
            return found
        earlier = [(role, " ".join(self._storable(sentences(said), chat))) for role, said in chat.conversation.earlier]
        asked = ask_for_statements(" ".join(sent), earlier, self._config.extraction)
        withheld = [part for part in parts if part not in sent]
        own = [one for one in found if any(one.text in part or part in one.text for part in withheld)]
        return found if asked is None else [*asked, *own]

    def _storable(self, texts: list[str], chat: Chat) -> list[str]:
        """With secrets cut out. What may not be stored does not leave the process either."""
        types = self._config.policy_of(chat.scope.org).types
        fields = {"source": "user", "consent": chat.consent}
        drafts = [draft(text, chat.scope, now(), type=type, **fields) for type in types[:1] for text in texts]
        return [one.record.text for one in self._guard.judge(drafts, keep_trivial=True) if one.record]


def _holds(record: Record) -> bool:
    return record.state == "active" and not record.withdrawn_until


def _noted(outcome: Outcome, chat: Chat) -> Outcome:
    if outcome.id:
        chat.conversation.stated.append((outcome.id, chat.conversation.turns))
    return outcome
