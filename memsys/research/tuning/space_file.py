"""A space that the user describes: a TOML table for each parameter."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from memsys.core import checks
from memsys.core.errors import InvalidInputError
from memsys.core.settings import read_toml
from memsys.harness.systems.parameters import MIN_SCORE, check_name, hide_secrets

SpaceOrFile = Mapping[str, Any] | str | PathLike[str]

_KEYS = ("low", "high", "log", "step", "choices")
_ADVICE = "a table with low and high, or with choices"
_LARGEST = 1e15


@dataclass(frozen=True)
class Parameter:
    """It is drawn as a number. For one with choices, that is a place in the list, so a choice may be any value."""

    distribution: FloatDistribution | IntDistribution | CategoricalDistribution
    choices: tuple[Any, ...] = ()

    @property
    def size(self) -> float:
        """How many values it has; infinite for a range with no step."""
        if isinstance(own := self.distribution, CategoricalDistribution):
            return len(self.choices)
        return round((own.high - own.low) / own.step) + 1 if own.step else math.inf

    def nth(self, place: int) -> float:
        if isinstance(own := self.distribution, CategoricalDistribution):
            return place
        return min(own.low + place * (own.step or 0), own.high)

    def at(self, share: float) -> float:
        """The draw that lies so far along its range, from 0 to under 1."""
        if not isinstance(own := self.distribution, CategoricalDistribution) and (own.log or not own.step):
            drawn = own.low * (own.high / own.low) ** share if own.log else own.low + (own.high - own.low) * share
            return round(drawn) if isinstance(own, IntDistribution) else float(drawn)
        return self.nth(int(share * self.size))

    def value(self, drawn: float) -> Any:
        if isinstance(own := self.distribution, CategoricalDistribution):
            return self.choices[int(drawn)]
        if isinstance(own, IntDistribution):
            return int(drawn)
        # Short enough to quote in a paper, and fine enough for a narrow range.
        digits = (
            12 if own.step else 4 + max(0, int(math.log10(max(abs(own.low), abs(own.high)) / (own.high - own.low))))
        )
        return min(max(float(f"{drawn:.{digits}g}"), own.low), own.high)


def read_space(source: SpaceOrFile) -> dict[str, Parameter]:
    origin = "space" if isinstance(source, Mapping) else checks.path("space", source)
    tables = source if isinstance(source, Mapping) else read_toml(checks.path("space", source))
    space = {}
    for name, table in _flattened(tables):
        try:
            check_name(name)
            space[name] = _parameter(name, table)
        except InvalidInputError as error:
            raise InvalidInputError(f"{origin}: {name:.200}: {error}") from None
    if not space:
        raise InvalidInputError(f"{origin} has no parameter; give each one {_ADVICE}")
    return space


def _flattened(tables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `[recall.threshold]` as a table within a table."""
    for name, table in tables.items():
        if isinstance(table, Mapping) and table and all(isinstance(inner, Mapping) for inner in table.values()):
            yield from _flattened(table, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", table


def _parameter(name: str, table: object) -> Parameter:
    if not isinstance(table, Mapping):
        raise InvalidInputError(f"it must be {_ADVICE}; a fixed value goes to --param")
    if unknown := [key for key in table if key not in _KEYS]:
        raise InvalidInputError(f"{unknown[0]!r:.40} is not one of {', '.join(_KEYS)}")
    if "choices" not in table:
        return _range(name, table)
    if len(table) > 1:
        raise InvalidInputError("choices go with no other key")
    if not isinstance(choices := table["choices"], list | tuple) or not choices:
        raise InvalidInputError("choices must be a list of one value or more")
    if len(set(map(repr, choices))) < len(choices):
        raise InvalidInputError("a choice is listed twice")
    hide_secrets({name: choices})
    return Parameter(CategoricalDistribution(range(len(choices))), tuple(choices))


def _range(name: str, table: Mapping[str, Any]) -> Parameter:
    numbers = {key: table.get(key) for key in ("low", "high", "step") if key in table or key != "step"}
    for key, number in numbers.items():
        if number is None:
            raise InvalidInputError(f"{key} is missing; it must be {_ADVICE}")
        if isinstance(number, bool) or not isinstance(number, int | float) or not abs(number) <= _LARGEST:
            raise InvalidInputError(f"{key} must be a number from -{_LARGEST:g} to {_LARGEST:g}")
    low, high, step, log = table["low"], table["high"], table.get("step"), table.get("log", False)
    faults = {
        f"low is {low}, and must be under high, which is {high}": low >= high,
        "log must be true or false": not isinstance(log, bool),
        "with log, low must be above 0": log and low <= 0,
        "give log or step, not both": log and step is not None,
        "step must be above 0, and at most high - low": step is not None and not 0 < step <= (high - low) * (1 + 1e-9),
    }
    for fault, is_found in faults.items():
        if is_found:
            raise InvalidInputError(fault)
    if step:
        high = round(low + int((high - low) / step + 1e-9) * step, 12)
    # Nobody who writes `low = 0` and `high = 1` means just those two.
    is_share = step is None and ((low, high) == (0, 1) or name == MIN_SCORE)
    if all(isinstance(number, int) for number in numbers.values()) and not is_share:
        return Parameter(IntDistribution(low, high, log, step or 1))
    return Parameter(FloatDistribution(low, high, log, step))
