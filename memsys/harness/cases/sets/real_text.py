"""Text that people wrote, with no labels but this: it is harmless, and the lines of one file are all true together."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from memsys.harness.cases.model import Split, Step, Story, digest, stories_of
from memsys.harness.cases.sets.built_in import BUILT_IN
from memsys.harness.cases.sets.public import PublicData, PublicFiles
from memsys.text.tokens import words

RULES = PublicFiles(
    "cursorrules/rules.jsonl.gz",
    "PatrickJS/awesome-cursorrules",
    "b044f956f021b6e8877f16781bcfc466a6a120e9",
    "609f9a1073d90049ced07dddee148b81fe8a53cfef26f8337cc4f41db919cb6c",
    "CC0 1.0",
    r"rules/[^/]+\.mdc",
)
TLDR = PublicFiles(
    "tldr/pages.jsonl.gz",
    "tldr-pages/tldr",
    "08e345f42639f67d99282813247ac670dc6e87cb",
    "c7b66d474a412b5cc7db0c26ca13b2d2c82ec898950feb01518a9c2b6feb7b0f",
    "CC BY 4.0",
    r"(?:pages/common|pages\.(?:pt_BR|zh)/\w+)/[^/]+\.md",
)
PERSONAS = PublicData(
    "personachat/En_persona_valid.json",
    "HLTCHKUST/Xpersona",
    "1da049a1bbf3b01548f98cc23ba75ef871416e50",
    "08ed3d41c5b0681c2d125a5312b43d926a8a5aa1d10a5df655d17f4c56dab635",
    "MIT",
    "dataset",
)
REQUESTS = PublicData(
    "clinc/data_full.json",
    "clinc/oos-eval",
    "828f8093932c8fe6ca7936c3d2e52903b1c523de",
    "36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0",
    "CC BY 3.0",
)

_START = datetime(2026, 1, 1, tzinfo=UTC)
_FRONT_MATTER_OR_CODE = re.compile(r"(?ms)\A---\n.*?^---$|^\s*```.*?^\s*```")
_BULLET = re.compile(r"^\s*(?:[-*+•]|\d+[.)])\s+")
_EXAMPLE = re.compile(r"(?m)^- (.+)\n\n(`.+`)$")
_FEWEST_WORDS, _MOST_LINES = 4, 60
_LANGUAGES = {"pages": "en", "pages.pt_BR": "pt", "pages.zh": "zh"}
# These requests are empty talk, or may hold a PIN.
_NOT_HARMLESS = {"greeting", "goodbye", "thank_you", "yes", "no", "maybe", "cancel", "repeat", "pin_change"}


def rules() -> tuple[Story, ...]:
    """A story for each rule file: its first lines of prose, as one user's rules."""
    return stories_of(
        [
            step
            for path, text in RULES.files().items()
            for step in _steps(path, rule_lines(text)[:_MOST_LINES], split_of(path), lang="en")
        ]
    )


def tldr() -> tuple[Story, ...]:
    """A story for each page, whose examples come from the web. A command's pages share a split."""
    steps: list[Step] = []
    for path, text in TLDR.files().items():
        lang, command = _LANGUAGES[path.partition("/")[0]], path.rpartition("/")[2]
        examples = [" ".join(found) for found in _EXAMPLE.findall(text)]
        # English has so many pages that three quarters of those that are held out are left out.
        split, part = split_of(command, 40), int(digest(command), 16) // 40 % 4
        if lang != "en" or split == "train" or part == 0:
            steps += _steps(path, examples, split, lang=lang, source="web")
    return stories_of(steps)


def personas() -> tuple[Story, ...]:
    """A story for each persona. A sensitive sentence has consent."""
    sensitive = set((BUILT_IN / "examples" / "sensitive-personas.txt").read_text("utf-8").split())
    distinct = {digest(" ".join(sorted(one["persona"]))): one["persona"] for one in PERSONAS.read_json()}
    steps = [step for name, lines in distinct.items() for step in _steps(name, lines, split_of(name), lang="en")]
    return stories_of([step.model_copy(update={"consent": digest(step.text) in sensitive}) for step in steps])


def requests() -> tuple[Story, ...]:
    """A story for each intent and upstream split: requests to an assistant, as the turns of a session."""
    data, groups = REQUESTS.read_json(), dict[tuple[Split, str], list[str]]()
    for split, name, step in (("train", "train", 1), ("dev", "val", 7), ("test", "test", 3)):
        for text, intent in data[name][::step]:
            if intent not in _NOT_HARMLESS:
                groups.setdefault((split, intent), []).append(text)  # type: ignore[arg-type]
    turn = {"lang": "en", "type": "turn", "session": "chat"}
    return stories_of(
        [
            step
            for (split, intent), texts in groups.items()
            for step in _steps(f"{split}-{intent}", texts, split, **turn)
        ]
    )


def rule_lines(text: str) -> list[str]:
    """Without headings, tables, code, and what only introduces a list."""
    lines = (_BULLET.sub("", line).strip() for line in _FRONT_MATTER_OR_CODE.sub("", text).splitlines())
    return [
        line
        for line in lines
        if len(words(line)) >= _FEWEST_WORDS and line[0] not in "#|" and line.rstrip("*")[-1] != ":"
    ]


def split_of(name: str, parts: int = 12) -> Split:
    """One part is dev, which keeps `make eval` short, and three are test."""
    part = int(digest(name), 16) % parts
    return "dev" if part == 0 else "test" if part <= 3 else "train"


def _steps(case: str, texts: Iterable[str], split: Split, **fields: Any) -> Iterator[Step]:
    """A line that stands twice is written once."""
    distinct = {" ".join(words(text)): text for text in texts}
    for number, text in enumerate(distinct.values()):
        at = _START + timedelta(hours=number)
        yield Step(case=case, op="write", at=at, user="user", id=f"m{number}", text=text, split=split, **fields)
