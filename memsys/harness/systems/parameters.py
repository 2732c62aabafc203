"""A system's parameters: how they are read, where each one goes, and how they are shown."""

import inspect
import json
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from os import PathLike
from typing import Any

from memsys.core import checks
from memsys.core.errors import InvalidInputError
from memsys.core.records import Scope
from memsys.core.settings import read_toml
from memsys.engine import Config
from memsys.harness.systems.about import type_name, without_credentials
from memsys.harness.systems.contract import System
from memsys.harness.systems.peers.catalogue import keep_secret, without_secrets
from memsys.harness.systems.replies import read_hit

Params = Mapping[str, Any]
ParamsOrFile = Params | str | PathLike[str] | None

MIN_SCORE, MASKED = "min_score", "[masked]"
_SET_BY_HARNESS = ("op", "query", "scope", "k", "at", MIN_SCORE)
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_NAME = re.compile(r"[^\W\d][\w.-]{0,199}")
_SECRET_NAME = re.compile(
    r"(?i)passw(?:or)?d|passphrase|credential|(?:secrets?|senha|authorization|cookie|api_?keys)$|(?:^|[_.-])(?:auth|pwd|pass)$"
    r"|^(?!(?:sort|rank|order|group|cache|text|id|primary|partition|stop|eos|pad|sep|per)_).*(?:key|token)$"
)
# In a value of any name: a URL's password, an assignment, a header, or a run of characters that is no word.
_SECRET_PART = re.compile(
    r"://[^\s:/@]*:(\S+)@|(?i:(?:password|pwd|secret|token|key)\s*=\s*|bearer\s+)([^\s&;]+)"
    r"|(?<![\w-])((?:sk-|[sr]k_|gh[pousr]_|hf_|xox[a-z]-|AKIA|AIza)[\w-]{12,})"
    r"|(?<![A-Za-z0-9])((?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{20,})"
)


@dataclass(frozen=True)
class Accepted:
    """The names that a system takes."""

    at_open: Collection[str] = ()
    at_recall: Collection[str] = ()
    required: Collection[str] = ()

    def check(self, names: Collection[str]) -> None:
        known = list(dict.fromkeys([*self.at_open, *self.at_recall, MIN_SCORE]))
        if unknown := [name for name in names if name not in known]:
            raise InvalidInputError(f"the system has no parameter {unknown[0]}; it takes {', '.join(known)}")
        if missing := [name for name in self.required if name not in names]:
            raise InvalidInputError(f"the system needs the parameter {missing[0]}: give --param {missing[0]}=VALUE")

    def split(self, params: Params) -> tuple[dict[str, Any], dict[str, Any]]:
        """Those for opening a memory, and those for each recall."""
        opening = {name: value for name, value in params.items() if name in self.at_open}
        recalling = {name: value for name, value in params.items() if name not in opening}
        if not isinstance(least := recalling.get(MIN_SCORE, 0), Real) or isinstance(least, bool):
            raise InvalidInputError(f"the parameter {MIN_SCORE} must be a number")
        return opening, recalling


def keywords_of(function: Callable[..., Any], skipped: int, offered: Collection[str] = ()) -> Accepted:
    """What it takes after its first arguments. With `**keywords`, that is all that is offered."""

    def after_skipped(*, follow_wrapped: bool) -> list[inspect.Parameter]:
        own = inspect.signature(function, follow_wrapped=follow_wrapped).parameters.values()
        return [one for place, one in enumerate(own) if place >= skipped or one.kind > one.VAR_POSITIONAL]

    try:
        # A decorator may supply what its function requires.
        inner, outer = after_skipped(follow_wrapped=True), after_skipped(follow_wrapped=False)
    except (TypeError, ValueError):  # written in C
        return Accepted(offered)
    names = [one.name for one in inner if one.kind in _NAMED]
    more = offered if any(one.kind == one.VAR_KEYWORD for one in inner) else ()
    required = [one.name for one in outer if one.kind in _NAMED and one.default is one.empty]
    return Accepted([*names, *more], required=required)


def for_recall(names: Collection[str]) -> list[str]:
    return [name for name in names if name not in _SET_BY_HARNESS]


class WithRecallParams:
    """A system whose every recall gets these keywords. `min_score` replaces its own cut-off, and is applied here."""

    def __init__(self, system: System, params: Params) -> None:
        self._system, self._least = system, params.get(MIN_SCORE)
        self._keywords = {name: value for name, value in params.items() if name != MIN_SCORE}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._system, name)

    def recall(self, query: str, scope: Scope, /, **options: Any) -> list[Any]:
        if self._least is None or MIN_SCORE in options:
            return list(self._system.recall(query, scope, **options, **self._keywords))
        hits = list(self._system.recall(query, scope, **options, **self._keywords, min_score=0.0))
        return [hit for hit in hits if _score(hit) >= self._least]


def _score(hit: object) -> float:
    if not isinstance(score := read_hit(hit).score, Real):
        raise TypeError(f"the parameter {MIN_SCORE} needs hits with a score")
    return float(score)


def configured(config: Config, params: Params) -> Config:
    """The engine's parameters are paths in its config, such as `recall.threshold`."""
    for path, value in params.items():
        for name in reversed(path.split(".")):
            value = {name: value}
        config = config.replace(value)
    return config


def parse_params(texts: Collection[str]) -> dict[str, Any]:
    """Each is NAME=VALUE, with the value read as TOML or else as text. No error quotes one, as it may be a key."""
    pairs = [text.partition("=") for text in texts]
    if not all(sign and _NAME.fullmatch(name.strip()) for name, sign, _ in pairs):
        raise InvalidInputError("--param takes NAME=VALUE, such as --param threshold=0.4")
    checks.distinct("the parameter", [name.strip() for name, _, _ in pairs])
    return {name.strip(): _value(value) for name, _, value in pairs}


def _value(text: str) -> Any:
    # In a list, so that `1 # one` is text and not a number with a comment.
    with suppress(ValueError, RecursionError):
        (value,) = tomllib.loads(f"value = [{text}]")["value"]
        return value
    return text


def read_params(source: ParamsOrFile) -> dict[str, Any]:
    """A mapping, or the `[params]` of a TOML file such as a study's `best.toml`."""
    if isinstance(source, str | PathLike):
        path = checks.path("params", source)
        if not isinstance(source := read_toml(path).get("params"), dict):
            raise InvalidInputError(f"{path} has no [params] table; a config of the engine goes to --config")
    if not isinstance(source, Mapping | None):
        raise InvalidInputError(f"params must be a mapping or the path of a file, not a {type(source).__name__}")
    for name in source or ():
        check_name(name)
    hide_secrets(source or {})
    return dict(source or {})


def check_name(name: object) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InvalidInputError(f"{name!r:.40} cannot name a parameter: use letters, digits and _")


def hide_secrets(params: Params) -> None:
    """From now on, this process cuts them out of what a system says in its errors and of itself."""
    keep_secret(_secrets(plain(params)))


def plain(params: Params) -> dict[str, Any]:
    """As JSON's types. An object gives the name of its class."""

    def simple(value: Any) -> Any:
        if isinstance(value, PathLike) or hasattr(value, "isoformat"):
            return str(value)
        return value.tolist() if hasattr(value, "tolist") else getattr(value, "__qualname__", type_name(value))

    # JSON has no word for infinity.
    return dict(json.loads(json.dumps(dict(params), default=simple, skipkeys=True), parse_constant=str))


def shown(params: Params) -> dict[str, Any]:
    """As they may be printed and saved."""
    return {name: _masked(value, name) for name, value in plain(params).items()}


def described(params: Params) -> str:
    return ", ".join(f"{name}={value}" for name, value in shown(params).items())


def _is_secret(name: str, value: object) -> bool:
    return bool(_SECRET_NAME.search(name)) and not isinstance(value, bool | float | None)


def _masked(value: Any, name: str) -> Any:
    if _is_secret(name, value):
        return MASKED
    if isinstance(value, dict):
        return {key: _masked(one, key) for key, one in value.items()}
    if isinstance(value, list):
        return [_masked(one, name) for one in value]
    if not isinstance(value, str):
        return value
    value = without_credentials(value)
    for secret in _secrets(value):
        value = value.replace(secret, MASKED)
    return without_secrets(value)


def _secrets(value: Any, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, one in value.items():
            yield from _secrets(one, is_secret or _is_secret(name, one))
    elif isinstance(value, list):
        for one in value:
            yield from _secrets(one, is_secret)
    else:
        yield from [str(value)] if is_secret else ()
        yield from ("".join(groups) for groups in _SECRET_PART.findall(str(value)))
