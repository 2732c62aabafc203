"""Find the procedure for a task among Hermes' skills, by meaning and by keyword."""

import logging
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from memsys.core import checks
from memsys.core.digests import stamp
from memsys.core.errors import InvalidInputError, StoreError
from memsys.core.records import Floats, Vectors
from memsys.engine import Config
from memsys.hermes.config import nested, read_config, strings
from memsys.hermes.skills.files import SkillFile, read_skill, skill_paths
from memsys.hermes.statements import telling_terms
from memsys.models.inference import Models
from memsys.text.bm25 import KeywordIndex
from memsys.text.tokens import passages, terms

MIN_SCORE = 0.22

_MEANING_SHARE = 0.7
# A word of the name, description or tags counts as this many of the body.
_SUMMARY_WEIGHT = 3
_OPENING_TOKENS = 120

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Indexed:
    file: SkillFile
    terms: list[str]
    vectors: Vectors


class Skills:
    """The index lives in memory, and each search first reads the files that changed."""

    def __init__(self, home: Path, config: Config) -> None:
        self._home, self._config, self._models = Path(home), config, Models(config.models)
        self._lock = threading.Lock()
        self._read: dict[tuple[Path, object], _Indexed | str] = {}
        """By path and stamp: a skill, or what is wrong with its file."""

    def find(self, task: str, k: int = 3, *, platform: str = "") -> list[SkillFile]:
        """Up to `k` skills, best first; none if nothing is near the task."""
        task, k = checks.text("task", task), checks.count("k", k, checks.MAX_K)
        skills = self._offered(platform)
        if not skills or not task.strip():
            return []
        [asked] = self._models.embed([task])
        meaning = np.array([(skill.vectors @ asked.T).max() for skill in skills]).clip(0, 1)
        scores = _MEANING_SHARE * meaning + (1 - _MEANING_SHARE) * self._keyword_scores(task, skills)
        ranked = sorted(zip(scores.tolist(), skills, strict=True), key=lambda pair: -pair[0])[:k]
        return [one.file for score, one in ranked if score >= MIN_SCORE]

    def _offered(self, platform: str) -> list[_Indexed]:
        settings = read_config(self._home, "skills").get("skills") or {}
        with self._lock:
            keys = [(path, _stamp(path)) for path in skill_paths(self._home, settings.get("external_dirs"))]
            read = self._read = {key: self._read.get(key) or self._index(key[0]) for key in keys}
        disabled = strings(settings.get("disabled")) + strings(nested(settings, "platform_disabled", platform))
        by_name: dict[str, _Indexed] = {}
        for one in read.values():
            if isinstance(one, _Indexed) and one.file.runs_here and one.file.name not in disabled:
                by_name.setdefault(one.file.name, one)
        return list(by_name.values())

    def _index(self, path: Path) -> _Indexed | str:
        try:
            file = read_skill(path)
        except (InvalidInputError, StoreError) as error:
            logger.warning("a skill is left out: %s", error)
            return str(error)
        summary = f"{file.name.replace('-', ' ').replace('_', ' ')}: {file.description}"
        opening = passages(file.body, _OPENING_TOKENS)[:1] if file.body else []
        words = terms(" ".join([file.name, file.description, *file.tags])) * _SUMMARY_WEIGHT + terms(file.body)
        return _Indexed(file, words, np.concatenate(self._models.embed([summary, *opening])))

    def _keyword_scores(self, task: str, skills: list[_Indexed]) -> Floats:
        """BM25, as a share of the most that this task could score."""
        k1, rarity = self._config.recall.bm25_k1, telling_terms(task)
        index = KeywordIndex(k1, self._config.recall.bm25_b)
        for skill in skills:
            index.add(skill.terms)
        matches = index.match(rarity, np.ones(len(skills), np.bool_))
        most = sum(rarity[term] * match.idf * (k1 + 1) for term, match in matches.items())
        return index.scores(matches, rarity) / (most or 1.0)


def _stamp(path: Path) -> object:
    try:
        return stamp(path)
    except OSError:  # reading it will say why
        return None
