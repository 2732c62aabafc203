"""The signals: each gives one number per candidate. The fusion weighs them into a chance of relevance."""

from collections.abc import Callable
from functools import partial, wraps
from pkgutil import resolve_name
from typing import Any, TypeAlias

import numpy as np

from memsys.core.clock import MICROS_PER_DAY, to_micros
from memsys.core.errors import InvalidInputError
from memsys.core.records import SECRET_MARK, SOURCES, TYPES, Floats
from memsys.engine.index.owner import NO_ROW
from memsys.engine.recall.fusion import SignalTable
from memsys.engine.recall.pool import Pool
from memsys.text.tokens import LANGUAGES, clauses, terms

Values: TypeAlias = Any
"""A number or truth value for each candidate, or one for them all."""
Signal = Callable[[Pool], Values]

SIGNALS: dict[str, Signal] = {}
RERANK_SIGNALS = ("rerank", "rerank_gap", "rerank_high", "rerank_share", "fusion", "fusion_share")


def compute(pool: Pool) -> SignalTable:
    outside = pool.config.recall.extra_signals
    values = [function(pool) for function in SIGNALS.values()]
    values += [_outside_signal(name, target, pool) for name, target in outside.items()]
    table = np.empty((len(values), len(pool.rows)))
    for column, value in enumerate(values):
        table[column] = value
    return SignalTable((*SIGNALS, *outside), table.T, pool.in_chat)


def _outside_signal(name: str, target: str, pool: Pool) -> Floats:
    try:
        function = resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidInputError(f"recall.extra_signals.{name}: cannot import {target}: {error}") from error
    values = np.asarray(function(pool.query.text, pool.index.at(pool.rows)), np.float64)
    if values.shape != pool.rows.shape or not np.isfinite(values).all():
        raise InvalidInputError(f"recall.extra_signals.{name}: {target} must give one finite number per memory")
    return values


def signal(function: Signal) -> Signal:
    SIGNALS[function.__name__] = function
    return function


def of_turns(function: Signal) -> Signal:
    """For a signal that is 0 outside a session, and so needs no work where there is none."""
    return wraps(function)(lambda pool: function(pool) if pool.has_turns else 0.0)


@signal
def bias(pool: Pool) -> Values:
    return 1.0


@signal
def crowd(pool: Pool) -> Values:
    """The more memories there are, the more of them resemble a query by chance."""
    return float(np.log10(pool.count))


@signal
def dense(pool: Pool) -> Values:
    return pool.dense


@signal
def dense_gap(pool: Pool) -> Values:
    return pool.dense - pool.dense.max()


@signal
def dense_lead(pool: Pool) -> Values:
    """How far a candidate stands above the run of near misses."""
    misses = np.sort(pool.dense)[::-1][2:10]
    # Unrelated texts have a cosine near 0.15, which stands in for misses that a small store lacks.
    return pool.dense - (misses.sum() + 0.15 * 2) / (len(misses) + 2)


@signal
def association(pool: Pool) -> Values:
    """How much the memory is the kind of thing that such a query calls for."""
    return pool.association


@signal
def association_gap(pool: Pool) -> Values:
    return pool.association - pool.association.max()


@signal
def bm25(pool: Pool) -> Values:
    return np.sqrt(pool.bm25)


@signal
def bm25_share(pool: Pool) -> Values:
    return pool.bm25 / (pool.bm25.max() + 0.05)


@signal
def overlap(pool: Pool) -> Values:
    return pool.overlap


@signal
def matched(pool: Pool) -> Values:
    """How much the shared words tell, whatever the query's length."""
    return np.log1p(pool.overlap * sum(pool.rarity.values()))


@signal
def missing(pool: Pool) -> Values:
    """The rarity of the rarest word of the query that the memory lacks."""
    rarity = np.array(list(pool.rarity.values()))
    return (rarity[:, None] * ~pool.holds(pool.rarity, pool.rows)).max(axis=0, initial=0.0)


@signal
def unheard(pool: Pool) -> Values:
    """The share of the query's words that no memory holds, and that none can be blamed for lacking."""
    absent = sum(weight for term, weight in pool.rarity.items() if not len(pool.matches[term].rows))
    return absent / (sum(pool.rarity.values()) or 1.0)


@signal
def code(pool: Pool) -> Values:
    """From -1 if the query's codes and numbers are all absent to 1 if all are there."""
    return 2 * pool.coverage(dict.fromkeys(pool.query.codes, 1.0)) - bool(pool.query.codes)


@signal
def name(pool: Pool) -> Values:
    """As `code`, for the names in the query."""
    wanted = pool.query.names & pool.rarity.keys()
    return 2 * pool.coverage(dict.fromkeys(wanted, 1.0)) - bool(wanted)


@signal
def foreign(pool: Pool) -> Values:
    """The memory is in another language, so shared words are not to be expected."""
    return pool.trait("language") != LANGUAGES.index(pool.query.language)


@signal
def foreign_dense(pool: Pool) -> Values:
    return foreign(pool) * pool.dense


@signal
def redacted(pool: Pool) -> Values:
    """A secret was cut out of the memory, and the query is after that rather than the rest."""
    is_after_secret = pool.trait("redacted").copy()
    for position in np.flatnonzero(is_after_secret):
        parts = clauses(pool.index.records[pool.rows[position]].text)
        cut, rest = (
            set(terms(" ".join(part for part in parts if (SECRET_MARK in part) == has))) for has in (True, False)
        )
        is_after_secret[position] = (
            sum(weight * ((term in cut) - (term in rest)) for term, weight in pool.rarity.items()) >= 0
        )
    return is_after_secret


@signal
def amended(pool: Pool) -> Values:
    """A part of the memory has changed, and the change has as many of the query's words."""
    if (pool.amendments == NO_ROW).all():
        return 0.0
    weights = np.array(list(pool.rarity.values()))
    own, newer = (weights @ pool.holds(pool.rarity, rows) for rows in (pool.rows, pool.amendments))
    return (pool.amendments != NO_ROW) & (newer >= own)


@signal
def recency(pool: Pool) -> Values:
    half_lives = np.array([pool.config.recall.half_life_days.get(name, np.inf) for name in TYPES])
    age = (to_micros(pool.query.at) - pool.trait("confirmed")).clip(0) / MICROS_PER_DAY
    return 0.5 ** (age / half_lives[pool.trait("type")]) - 1


@signal
def confidence(pool: Pool) -> Values:
    return pool.trait("confidence") - 1


@signal
def trust(pool: Pool) -> Values:
    return np.array([pool.config.trust.get(source, 0.0) for source in SOURCES])[pool.trait("source")] - 1


@signal
def preference(pool: Pool) -> Values:
    """A request for action calls for preferences that it never mentions."""
    return (pool.trait("type") == TYPES.index("preference")) & (not pool.query.is_question)


@signal
def request(pool: Pool) -> Values:
    return float(not pool.query.is_question)


@signal
def yes_or_no(pool: Pool) -> Values:
    """A question with no question word is no request unless it is polite, and calls for no preference."""
    return preference(pool) * pool.query.is_yes_or_no


@signal
def length(pool: Pool) -> Values:
    return np.log10(pool.index.keywords.lengths(pool.rows).clip(3, 100) / 15)


@signal
def question(pool: Pool) -> Values:
    return pool.trait("question")


@signal
def speaker(pool: Pool) -> Values:
    """1 if the query names who said it, -1 if it names only others."""
    if not pool.named_speakers:
        return 0.0
    speakers = pool.trait("speaker")
    return np.where(np.isin(speakers, pool.named_speakers), 1, -1) * (speakers != NO_ROW)


@signal
def date(pool: Pool) -> Values:
    """From 1 within the dates that the query names to -1 far from them."""
    return 2 * np.exp(-pool.days_from_query(pool.rows) / 7) - 1 if pool.query.periods else 0.0


@signal
def dated(pool: Pool) -> Values:
    """The query asks when, and the memory names a time."""
    return pool.trait("dated") & pool.query.asks_when


@signal
@of_turns
def opening(pool: Pool) -> Values:
    """People bring their news at the start of a conversation."""
    return (pool.neighbours(-3) == NO_ROW) & (pool.trait("session") != NO_ROW)


@signal
@of_turns
def nearby_overlap(pool: Pool) -> Values:
    return pool.coverage(pool.rarity, reach=2) * (pool.in_chat > 0)


def _neighbour_dense(step: int, pool: Pool) -> Values:
    rows = pool.neighbours(step)
    cosines = pool.dense * (pool.in_chat > 0)
    cosines[rows != NO_ROW] = pool.index.vectors.similarity(pool.query.vector, rows[rows != NO_ROW])
    return cosines


def _neighbour_bm25(step: int, pool: Pool) -> Values:
    rows = pool.neighbours(step)
    return pool.all_bm25[rows] * (rows != NO_ROW) / (pool.bm25.max() + 0.05)


for _name, _step in (("before_previous", -2), ("previous", -1), ("next", 1), ("after_next", 2)):
    SIGNALS[f"{_name}_dense"] = of_turns(partial(_neighbour_dense, _step))
    SIGNALS[f"{_name}_bm25"] = of_turns(partial(_neighbour_bm25, _step))


@signal
@of_turns
def answers(pool: Pool) -> Values:
    """The turn before is a question that resembles the query."""
    rows = pool.neighbours(-1)
    asked = pool.index.trait("question")[rows] & (rows != NO_ROW)
    return asked * (_neighbour_dense(-1, pool) + _neighbour_bm25(-1, pool))


@signal
@of_turns
def session_dense(pool: Pool) -> Values:
    return _best_of_session(pool, pool.dense - pool.dense.max())


@signal
@of_turns
def session_bm25(pool: Pool) -> Values:
    return _best_of_session(pool, bm25_share(pool))


@signal
def sparse(pool: Pool) -> Values:
    """Among very few memories, being the best says little."""
    return 1 / pool.count


@signal
def sparse_dense(pool: Pool) -> Values:
    return sparse(pool) * pool.dense


def _best_of_session(pool: Pool, values: Floats) -> Floats:
    sessions, member = np.unique(pool.trait("session"), return_inverse=True)
    top = np.full(len(sessions), -np.inf)
    np.maximum.at(top, member, values)
    return np.where(pool.trait("session") == NO_ROW, 0.0, top[member])
