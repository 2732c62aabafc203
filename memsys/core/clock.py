"""Instants, which the engine keeps in UTC."""

from datetime import UTC, date, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
MICROS_PER_DAY = 86_400_000_000
NEVER = 2**62


def now() -> datetime:
    return datetime.now(UTC)


def local_now() -> datetime:
    """In the machine's zone, which is the user's and anchors words such as "yesterday"."""
    return datetime.now().astimezone()


def to_micros(moment: datetime | None) -> int:
    """Microseconds since 1970; no time at all is `NEVER`."""
    return NEVER if moment is None else (moment - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


def local_date(moment: datetime, utc_offset: int) -> date:
    return (moment.astimezone(UTC) + timedelta(seconds=utc_offset)).date()
