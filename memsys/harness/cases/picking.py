"""Pick a few of a dataset's stories."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from difflib import get_close_matches

from memsys.core.errors import InvalidInputError
from memsys.harness.cases.model import Dataset

Names = str | Iterable[str] | None


def pick(whole: Dataset, cases: Names, tags: Names) -> Dataset:
    """The stories with one of the names and one of the tags."""
    names, wanted = _listed("cases", cases), _listed("tags", tags)
    if not (names or wanted):
        return whole
    where = f"{whole.name} ({whole.split})"
    tagged = {story.name: {tag for step in story.steps for tag in step.tags} for story in whole.stories}
    _check("case", names, tagged, where)
    _check("tag", wanted, set[str]().union(*tagged.values()), where)
    stories = [story for story in whole.stories if not names or story.name in names]
    stories = [story for story in stories if not wanted or not tagged[story.name].isdisjoint(wanted)]
    if not stories:
        raise InvalidInputError(f"none of those cases of {where} has one of those tags")
    only = ", ".join([*(f"case {name}" for name in names), *(f"tag {tag}" for tag in wanted)])
    return replace(whole, stories=tuple(stories), only=only)


def _listed(what: str, given: Names) -> list[str]:
    if given is None:
        return []
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(name, str) for name in names):
        raise InvalidInputError(f"{what} must be a name or a list of names")
    return names


def _check(what: str, names: Iterable[str], known: Collection[str], where: str) -> None:
    for name in names:
        if name not in known:
            nearest = ", ".join(get_close_matches(name, known, n=5, cutoff=0))
            advice = f"; the nearest are {nearest}" if nearest else ""
            raise InvalidInputError(f"{where} has no {what} {name!r:.60}{advice}")
