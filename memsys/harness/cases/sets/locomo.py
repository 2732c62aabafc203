"""LoCoMo (Maharana et al., ACL 2024): find the turns of a long chat that answer a question."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from memsys.harness.cases.model import Step, Story, stories_of
from memsys.harness.cases.sets.public import PublicData

DATA = PublicData(
    "locomo/locomo10.json",
    "snap-research/LoCoMo",
    "3eb6f2c585f5e1699204e3c3bdf7adc5c28cb376",
    "79fa87e90f04081343b8c8debecb80a9a6842b76a7aa537dc9fdf651ea698ff4",
    "CC BY-NC 4.0, non-commercial",
)
# Category 5 is left out: its questions have false premises, and its evidence points at a misleading turn.
CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}
_TRAINING_CONVERSATIONS = 5


def load() -> tuple[Story, ...]:
    samples = enumerate(DATA.read_json())
    return stories_of([step for number, sample in samples for step in _steps(sample, number)])


def _steps(sample: dict[str, Any], number: int) -> Iterator[Step]:
    split = "train" if number < _TRAINING_CONVERSATIONS else "test"
    shared: dict[str, Any] = {"case": sample["sample_id"], "user": sample["sample_id"], "lang": "en", "split": split}
    chat = sample["conversation"]
    starts = {
        name: datetime.strptime(chat[f"{name}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for name in chat
        if re.fullmatch(r"session_\d+", name)
    }
    asked = max(starts.values()) + timedelta(days=1)
    ids = set()
    for session, start in starts.items():
        for position, turn in enumerate(chat[session]):
            ids.add(turn["dia_id"])
            caption = f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            yield Step(
                **shared,
                op="write",
                at=start + timedelta(seconds=position),
                session=session,
                id=turn["dia_id"],
                text=turn["text"].strip() + caption,
                type="turn",
                speaker=turn["speaker"],
                expires=asked + timedelta(days=1),
                consent=True,
            )
    for position, qa in enumerate(sample["qa"], 1):
        # Some ids are run together, zero-padded or have a stray colon; two point at no turn.
        cited = (f"D{int(a)}:{int(b)}" for a, b in re.findall(r"D:?(\d+):(\d+)", " ".join(qa["evidence"])))
        evidence = tuple(id for id in dict.fromkeys(cited) if id in ids)
        if evidence and qa["category"] in CATEGORIES:
            yield Step(
                **shared,
                op="query",
                at=asked,
                id=f"q{position}",
                text=qa["question"],
                relevant=evidence,
                answer=str(qa["answer"]),
                tags=(CATEGORIES[qa["category"]],),
            )
