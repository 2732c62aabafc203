"""From chat logs to a case file: read, make safe, deal into stories, draft labels, plant, write."""

from collections.abc import Sequence
from os import PathLike

from memsys.core import checks
from memsys.core.errors import InvalidInputError
from memsys.engine import Config
from memsys.harness.cases.formats.writing import check_target, write_cases
from memsys.harness.cases.model import SPLITS, Dataset
from memsys.harness.logs.drafts import with_drafts
from memsys.harness.logs.message import Counts, Message
from memsys.harness.logs.plants import PLANTED, planted
from memsys.harness.logs.privacy import made_safe
from memsys.harness.logs.reading import read_log
from memsys.harness.logs.stories import a_second_apart, stories_from

File = str | PathLike[str]


def cases_from_logs(
    logs: File | Sequence[File],
    out: File,
    *,
    last: int | None = None,
    seed: int = 0,
    drafts: bool = True,
    keep_sensitive: bool = False,
    config: File | Config = "default",
    force: bool = False,
) -> dict[str, int]:
    """Write chat logs as cases, and count what became of them. The keywords are the flags of `datasets from-logs`."""
    given = logs if isinstance(logs, list | tuple) else [logs]
    paths, target = list(dict.fromkeys(checks.path("a log", one) for one in given)), checks.path("out", out)
    check_target(target, force=checks.flag("force", force))
    if target.resolve() in {path.resolve() for path in paths}:
        raise InvalidInputError(f"{target} is the log itself; write the cases to another file")
    seed, drafts, guard = checks.count("seed", seed), checks.flag("drafts", drafts), Config.load(config)
    checks.flag("keep_sensitive", keep_sensitive)
    if last is not None and not checks.count("last", last):
        raise InvalidInputError("last must be 1 or more")

    counts = Counts()
    messages = _latest([message for path in paths for message in read_log(path, counts)], last, counts)
    safe = made_safe(messages, guard, counts, keep_sensitive=keep_sensitive)
    if not safe:
        causes = "; ".join(f"{count} {what}" for what, count in counts.items() if count) or "no log was given"
        raise InvalidInputError(f"no message is left to make cases of: {causes}")

    stories, notes = [], dict[tuple[str, str], str]()
    for story in stories_from(safe):
        story, own = with_drafts(story) if drafts else (story, {})
        notes |= {(story.name, id): note for id, note in own.items()}
        stories.append(a_second_apart(planted(story, seed)))
    write_cases(Dataset(target.stem, tuple(stories)), target, notes)
    return {
        "messages": len(safe),
        "users": len({message.user for message in safe}),
        **{f"{split} stories": sum(story.split == split for story in stories) for split in SPLITS},
        "planted rows": sum(step.extra == PLANTED for story in stories for step in story.steps),
        "drafted queries": len(notes),
        **dict(sorted((+counts).items())),
    }


def _latest(messages: list[Message], last: int | None, counts: Counts) -> list[Message]:
    if last is None or len(messages) <= last:
        return messages
    counts["left out: earlier messages"] = len(messages) - last
    return sorted(messages, key=lambda message: message.at.timestamp() if message.at else 0)[-last:]
