"""Whether a system keeps the contract that the harness relies on. It says nothing of how good its recall is."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple

from memsys.core.records import Scope
from memsys.engine import Config
from memsys.harness.systems import changes
from memsys.harness.systems.about import about_of
from memsys.harness.systems.contract import About, System, UnsupportedError
from memsys.harness.systems.replies import Found, read_hit, read_outcome
from memsys.harness.systems.running import Running, running_system
from memsys.harness.systems.time_limit import DEFAULT_TIMEOUT, check_timeout
from memsys.models.cache import OutputCache
from memsys.text.normalise import fold
from memsys.text.tokens import words

_ANA = Scope(org="acme", user="ana_7")
_START = datetime(2025, 3, 3, 9, tzinfo=UTC)
_CAT, _DENTIST, _BUS = "My cat is called Miso.", "My dentist is Dr Amaral.", "I take the Kestrel bus to work."
_NEW_DENTIST = "My dentist is Dr Okafor."
_ANY_TEXTS = (
    "Minha irmã mora em São João.",
    "我每天早上在 Verdana 茶馆喝绿茶。",
    'Our "build" server isn\'t db-04 (see ops/plan).',
)
# The name in each text, by which it is known in any wording.
_NAMES = dict(
    zip(
        (_CAT, _DENTIST, _BUS, _NEW_DENTIST, *_ANY_TEXTS),
        ("miso", "amaral", "kestrel", "okafor", "joao", "verdana", "db-04"),
        strict=True,
    )
)


class CheckResult(NamedTuple):
    check: str
    result: Literal["pass", "lacks", "FAIL"]
    detail: str = ""


class Conformance(NamedTuple):
    findings: list[CheckResult]
    about: About | None
    log: str


class _BreachError(Exception):
    pass


class _NotKeptError(Exception):
    """A plain write was lost. It fails the check, whatever the system says that it lacks."""


class _Tester:
    """An empty memory, and a clock that moves a minute with each call."""

    def __init__(self, system: System) -> None:
        self.system, self.now = system, _START

    def tick(self) -> datetime:
        self.now += timedelta(minutes=1)
        return self.now

    def write(self, text: str, scope: Scope = _ANA, expires: datetime | None = None) -> tuple[Any, ...]:
        """Each check first sees the memory come back, so that a system which returns nothing passes none."""
        options = {"type": "fact", "source": "user", "speaker": None, "confidence": 1.0, "consent": False}
        ids = read_outcome(self.system.remember(text, scope, **options, expires=expires, at=self.tick())).ids
        if not ids:
            raise _NotKeptError(f"remember gave no id for {text!r}")
        if not self.finds(text, scope, ids):
            raise _NotKeptError(f"recall did not find {text!r} by its own words")
        return ids

    def ask(self, text: str, scope: Scope = _ANA, **options: Any) -> list[Found]:
        hits = self.system.recall(text, scope, at=self.tick(), **(options or {"k": 10, "min_score": 0.0}))
        return list(map(read_hit, hits))

    def finds(self, text: str, scope: Scope = _ANA, ids: tuple[Any, ...] = ()) -> bool:
        """By its name, in any field. A system that drops names must cite it, in a hit that says something."""
        return any(
            any(_NAMES[text] in fold(one) for one in (hit.text, *hit.other_texts))
            or (len(words(hit.text)) > 1 and {*map(str, ids)} & {*map(str, (hit.id, *hit.source_ids))})
            for hit in self.ask(text, scope)
        )


def _recall(tester: _Tester) -> None:
    for text in (_CAT, _DENTIST, _BUS):
        tester.write(text)
    _require(len(tester.ask(f"{_CAT} {_DENTIST} {_BUS}", k=2, min_score=0.0)) <= 2, "recall gave more than k hits")
    tester.ask("Who is my dentist?", k=5)


def _fresh(tester: _Tester) -> None:
    _require(not tester.finds(_CAT), "a memory of the story before is still there")
    tester.write(_CAT)


def _any_text(tester: _Tester) -> None:
    for text in _ANY_TEXTS:
        tester.write(text, Scope(org="Café & Co.", user="李 娜", project="a/b.c"))


def _scopes(tester: _Tester) -> None:
    home = replace(_ANA, project="shop")
    ids = tester.write(_CAT, home)
    for field, other in (("user", "ben"), ("user", "ana-7"), ("org", "acm"), ("project", "sho"), ("project", None)):
        moved: dict[str, Any] = {field: other}
        _require(not tester.finds(_CAT, replace(home, **moved), ids), f"a memory came back with {field}={other!r}")


def _shared(tester: _Tester) -> None:
    ids = tester.write(_CAT, replace(_ANA, session="monday"))
    if not tester.finds(_CAT, replace(_ANA, project="shop", session="friday"), ids):
        raise UnsupportedError("a memory with no project is not found from the user's projects")


def _correct(tester: _Tester) -> None:
    ids = changes.correct(tester.system, tester.write(_DENTIST), _NEW_DENTIST, _ANA, tester.tick()).ids
    _require(ids and tester.finds(_NEW_DENTIST, ids=ids), "the new version did not come back")
    _require(not tester.finds(_DENTIST), "the old version still comes back")


def _forget(tester: _Tester) -> None:
    gone, kept = tester.write(_CAT), tester.write(_BUS)
    changes.forget(tester.system, gone, _ANA)
    _require(not tester.finds(_CAT, ids=gone), "a forgotten memory still comes back")
    _require(tester.finds(_BUS, ids=kept), "another memory went with it")


def _expiry(tester: _Tester) -> None:
    ids = tester.write(_BUS, expires=_START + timedelta(days=3))
    tester.now += timedelta(days=7)
    if tester.finds(_BUS, ids=ids):
        raise UnsupportedError("a memory still comes back after its expiry")


_CHECKS: dict[str, Callable[[_Tester], None]] = {
    "recall": _recall,
    "fresh memory": _fresh,
    "any text": _any_text,
    "scopes": _scopes,
    "shared memories": _shared,
    "correct": _correct,
    "forget": _forget,
    "expiry": _expiry,
}


def check_system(name: str, config: str = "default", timeout: float = DEFAULT_TIMEOUT) -> Conformance:
    with running_system(
        name, Config.load(config), OutputCache(on_disk=True), timeout=check_timeout(timeout)
    ) as running:
        # A system that cannot open fails each check, which says why.
        with suppress(Exception), _opened(running) as system:
            running = replace(running, about=about_of(system) or running.about)
        return Conformance(list(conformance(running)), running.about, running.log())


def conformance(running: Running) -> Iterator[CheckResult]:
    """A breach is no failure if the system says that it lacks what that check is named for."""
    admitted = running.about.lacks if running.about else []
    for name, check in _CHECKS.items():
        try:
            with _opened(running) as system:
                check(_Tester(system))
        except UnsupportedError as error:
            yield CheckResult(name, "FAIL" if name == "recall" else "lacks", str(error))
        except _BreachError as error:
            yield CheckResult(name, "lacks" if name in admitted and name != "recall" else "FAIL", str(error))
        except _NotKeptError as error:
            yield CheckResult(name, "FAIL", str(error))
        except Exception as error:
            yield CheckResult(name, "FAIL", f"{type(error).__name__}: {error}")
        else:
            yield CheckResult(name, "pass")


@contextmanager
def _opened(running: Running) -> Iterator[System]:
    with tempfile.TemporaryDirectory(prefix="memsys-", ignore_cleanup_errors=True) as folder:
        system = running.open(Path(folder))
        try:
            yield system
        finally:
            if hasattr(system, "close"):
                system.close()


def _require(holds: object, breach: str) -> None:
    if not holds:
        raise _BreachError(breach)
