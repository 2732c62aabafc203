"""FaQuAD (Sayama, Araujo and Fernandes, BRACIS 2019): find the Portuguese paragraph that answers a question."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from memsys.harness.cases.model import Step, Story, stories_of
from memsys.harness.cases.sets.public import PublicData

_CHECKSUMS = {
    "train": "33d32022638a4ad252420d44544585279903a83637a974c6fe6c2e53f1c7b294",
    "dev": "151a53fe71720a7d26024ea577f9edfd2b89d67bb7c05afbc843942cf3e7731e",
}
_WHEN = datetime(2019, 1, 1, tzinfo=UTC)


def load() -> tuple[Story, ...]:
    """One story per upstream file, with all of its paragraphs as one person's attachments."""
    return stories_of([step for split in _CHECKSUMS for step in _steps(split)])


def _steps(split: str) -> Iterator[Step]:
    commit = "6ad978f20672bb41625b3b71fbe4a88b893d0a86"
    data = PublicData(f"faquad/{split}.json", "liafacom/faquad", commit, _CHECKSUMS[split], "CC BY 4.0")
    paragraphs = [paragraph for article in data.read_json()["data"] for paragraph in article["paragraphs"]]
    shared: dict[str, Any] = {"case": f"faquad-{split}", "at": _WHEN, "user": "reader", "lang": "pt", "split": split}
    for number, paragraph in enumerate(paragraphs):
        yield Step(**shared, op="write", id=f"p{number}", text=paragraph["context"], source="attachment", consent=True)
    for number, paragraph in enumerate(paragraphs):
        for position, qa in enumerate(paragraph["qas"]):
            id, answer = f"q{number}-{position}", qa["answers"][0]["text"]
            yield Step(**shared, op="query", id=id, text=qa["question"], relevant=(f"p{number}",), answer=answer)
