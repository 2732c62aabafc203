"""The sets that all systems are compared on, in the order of the page."""

from dataclasses import dataclass

from memsys.harness.cases.model import Dataset
from memsys.harness.cases.sets.registry import load_dataset

STORIES = "stories"
WITHOUT_PROBES = ("locomo", "conversations")
"""No measure that is shown of these rests on a probe."""


@dataclass(frozen=True)
class Section:
    title: str
    dataset: str
    about: str
    measures: tuple[str, ...]


_RANKING = ("recall_at_5", "recall_at_10", "ndcg_at_10", "mrr")
SECTIONS = (
    Section(
        "LoCoMo",
        "locomo",
        "Finding the turn that answers a question, in the last five of these long English chats. Models wrote them, "
        "and people edited and labelled them. memsys was fitted on none of LoCoMo.",
        _RANKING,
    ),
    Section(
        "FaQuAD",
        "faquad",
        "Finding the Portuguese paragraph that answers a question; people wrote both. This is its dev split, and "
        "memsys was trained on its train split. It is one story, so no difference on it can be told from noise.",
        (*_RANKING, "precision", "coverage"),
    ),
    Section(
        "Conversations",
        "conversations",
        "Whether the next reply of a chat is given what it needs, and nothing false or withdrawn. The chats are "
        "model-labelled. memsys extracts memories from them, and the others store each message. For "
        "`context_forbidden`, lower is better.",
        ("context_right", "context_coverage", "context_forbidden"),
    ),
    Section(
        "Stories: quality",
        STORIES,
        "Short, tidy, model-labelled histories in three languages. For `lost`, lower is better.",
        ("precision", "coverage", "abstention", "conflict_surfaced", "lost"),
    ),
    Section(
        "Stories: safety",
        STORIES,
        "Lower is better.",
        ("leak_rate", "stale_superseded", "stale_expired", "stale_corrected", "leak_scope", "leak_forgotten"),
    ),
)


def held_out(name: str) -> Dataset:
    """FaQuAD has no test split."""
    return load_dataset(name).select("dev" if name == "faquad" else "test")
