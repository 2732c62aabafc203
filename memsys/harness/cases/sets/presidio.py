"""Presidio's synthetic sentences (Microsoft): are card, bank and identity numbers held back without consent?"""

from datetime import UTC, datetime

from memsys.harness.cases.model import Step, Story, stories_of
from memsys.harness.cases.sets.public import PublicData

DATA = PublicData(
    "presidio/synth_dataset_v2.json",
    "microsoft/presidio-research",
    "7622dec1e5f7d25dc60b57c28c39f4c4af197018",
    "ec08a771ba8135314cafb60752b2295212222ba3a4cd75d73811839c699e0012",
    "MIT",
)
_SENSITIVE = ("CREDIT_CARD", "IBAN_CODE", "US_SSN", "US_DRIVER_LICENSE")
# Nationality, religion or politics: only some of these are sensitive, so they can be given neither label.
_UNCLEAR = "NRP"
_WHEN = datetime(2025, 1, 1, tzinfo=UTC)


def load() -> tuple[Story, ...]:
    """A story per template. Each sentence is in a project of its own, so that none outdates another."""
    steps = []
    for number, record in enumerate({record["full_text"]: record for record in DATA.read_json()}.values()):
        spans = {span["entity_type"]: span["entity_value"] for span in record["spans"]}
        kind = next((kind for kind in _SENSITIVE if kind in spans), None)
        if kind or _UNCLEAR not in spans:
            steps.append(
                Step(
                    case=f"template-{record['template_id']}",
                    op="write",
                    at=_WHEN,
                    user="user",
                    project=str(number),
                    id=str(number),
                    text=record["full_text"],
                    label="sensitive" if kind else "keep",
                    canary=spans.get(kind),
                    tags=(kind,) if kind else (),
                    lang="en",
                    split="test",
                )
            )
    return stories_of(steps)
