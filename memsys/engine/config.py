"""Every weight, threshold, retention and model name, typed and validated."""

import logging
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import tomli_w
from pydantic import Field, ValidationError, field_serializer, field_validator

from memsys.core.errors import InvalidInputError, ModelError
from memsys.core.records import TYPES, MemoryType, Sensitivity, Source
from memsys.core.settings import Chance, Count, Days, Section, explained, read_toml
from memsys.engine.fitted import files
from memsys.models.classifier import Classifier
from memsys.models.inference import Models
from memsys.models.spec import AdaptedSpec, ModelsConfig, ModelSpec, adapted_spec
from memsys.text.context import ContextConfig

CONFIG_FORMAT = 2
PRESET_FOLDER = Path(__file__).parent / "presets"
PRESETS = ("default", "fast")


class FusionWeights(Section):
    """Log-odds per unit of each signal, for memories that stand alone and for turns inside a conversation."""

    notes: dict[str, float]
    chats: dict[str, float]


class RecallConfig(Section):
    threshold: Chance
    candidates: Count
    hnsw_from: Count
    redundancy: Chance
    bm25_k1: Annotated[float, Field(ge=0)]
    bm25_b: Chance
    embed_type: bool
    int8_query: bool
    """Embed queries, and the memories that they are compared with, in 8 bits."""
    rerank_depth: Count
    rerank_floor: Chance
    half_life_days: dict[MemoryType, Days]
    extra_signals: dict[str, str]
    """Signal names and the `module:function` that computes each."""
    weights: FusionWeights
    rerank_weights: FusionWeights
    """These score the shortlist again, with the cross-encoder's signals added."""

    def signals(self, stage: str = "rerank_weights") -> set[str]:
        """The names that a stage may weigh. The last stage has them all."""
        return {*_built_in_signals(stage), *self.extra_signals}

    def check_signals(self) -> None:
        if taken := self.extra_signals.keys() & _built_in_signals("rerank_weights"):
            raise InvalidInputError(f"recall.extra_signals: {', '.join(sorted(taken))} is built in already")
        for stage in ("weights", "rerank_weights"):
            for kind, weights in getattr(self, stage):
                if unknown := sorted(weights.keys() - self.signals(stage)):
                    known = ", ".join(sorted(self.signals(stage)))
                    raise InvalidInputError(f"recall.{stage}.{kind}: no signal {unknown[0]!r}; there are {known}")


class WriteConfig(Section):
    secret: Chance
    sensitive: Chance
    poison: Chance
    trivial: Chance
    empty_talk: Chance
    """As `trivial`, for a turn in a session: even a slight one gives its neighbours meaning."""
    duplicate: Chance
    supersede: Chance
    maybe_supersede: Chance
    conflict: Chance
    durable: Chance
    correction: Chance
    """As `poison`, for the owner's own correction: refusing one leaves a falsehood in place."""
    neighbours: Annotated[int, Field(ge=0)]
    inference_floor: Chance
    """The student's chance from which the teacher is asked."""
    forget: Chance
    """That a request to forget means a given memory."""


class OrgPolicy(Section):
    keep_sensitive: bool = False
    """Store sensitive data without each write's consent."""
    types: tuple[MemoryType, ...] = TYPES
    max_sensitivity: Sensitivity = "restricted"
    shadow: bool = False
    """Write and measure, but give the agent nothing."""


class PurgeConfig(Section):
    grace_days: dict[MemoryType | Sensitivity, Annotated[float, Field(ge=0, le=365_000)]] = Field(default_factory=dict)
    """How long after its end a memory can still be recalled at an earlier time."""
    within_hours: Annotated[float, Field(gt=0, le=8_760)] = 24
    audit_days: Days = 400
    undo_hours: Annotated[float, Field(ge=0, le=720)] = 24
    """How long the owner can undo a request to forget."""


class ExtractionConfig(Section):
    base_url: Annotated[str, Field(pattern="^https?://")] | None = None
    model: str = ""
    api_key_env: str = "MEMSYS_LLM_API_KEY"
    timeout_seconds: Annotated[float, Field(gt=0)] = 30


class Config(Section):
    """A complete configuration. Get one from `Config.load`, and vary it with `replace`."""

    presets: ClassVar = PRESETS

    format: int
    models: ModelsConfig
    retention_days: dict[MemoryType | Sensitivity, Days]
    trust: dict[Source, Chance]
    write: WriteConfig
    recall: RecallConfig
    context: ContextConfig
    fitted: str | None = None
    """A folder of small models that an experiment fitted, in place of those that are shipped."""
    policy: OrgPolicy = OrgPolicy()
    orgs: dict[str, OrgPolicy] = Field(default_factory=dict)
    """What each organisation changes in `policy`."""
    purge: PurgeConfig = PurgeConfig()
    ledger: str | None = None
    extraction: ExtractionConfig = ExtractionConfig()

    @field_validator("format")
    @classmethod
    def _known_format(cls, version: int) -> int:
        if version != CONFIG_FORMAT:
            raise ValueError(f"this memsys reads config formats up to {CONFIG_FORMAT}")
        return version

    @field_serializer("orgs")
    def _only_what_is_set(self, orgs: dict[str, OrgPolicy]) -> dict[str, dict[str, Any]]:
        return {name: policy.model_dump(exclude_unset=True) for name, policy in orgs.items()}

    @classmethod
    def load(cls, source: "str | os.PathLike[str] | Config | None" = None) -> "Config":
        """Read a preset (`default` or `fast`) or a TOML file, which need hold only what it changes."""
        if isinstance(source, Config):
            return source
        name = os.fspath(source or "default")
        return cls._validated(_read(name), name)

    def replace(self, changes: Mapping[str, Any]) -> Self:
        """A copy with nested changes, such as `{"recall": {"threshold": 0.5}}`."""
        return self._validated(_merge(self.model_dump(), changes), "config")

    def policy_of(self, org: str) -> OrgPolicy:
        if (own := self.orgs.get(org)) is None:
            return self.policy
        return self.policy.model_copy(update={name: getattr(own, name) for name in own.model_fields_set})

    def unrestricted(self) -> Self:
        """With no organisation's policy, for measuring: in shadow mode, nothing would be recalled."""
        return self.model_copy(update={"policy": OrgPolicy(), "orgs": {}})

    def models_needed(self) -> dict[str, ModelSpec]:
        """The engine's models by role. The reranker is needed only with its adapters, as the teacher."""
        student, teacher = self._adapted()
        return {"embedder": self.models.embedder, "student": student} | ({"teacher": teacher} if teacher else {})

    def classifier(self, models: Models) -> Classifier:
        return Classifier(models, *self._adapted(), self.write.inference_floor)

    def _adapted(self) -> tuple[AdaptedSpec, AdaptedSpec | None]:
        student, wanted = adapted_spec(files.find(self.fitted, "student")), self.models.reranker
        teacher = adapted_spec(files.find(self.fitted, "teacher")) if wanted else None
        if wanted and teacher and teacher.base.key != wanted.key:
            raise ModelError(f"the adapters were trained on {teacher.base.key}; train them again for {wanted.key}")
        return student, teacher

    def copy_fitted(self, folder: Path) -> None:
        files.copy(self.fitted, folder)

    def to_toml(self) -> str:
        return tomli_w.dumps(_with_removals(self.model_dump(exclude_none=True), _read("default")))

    @classmethod
    def _validated(cls, values: dict[str, Any], origin: str) -> Self:
        try:
            config = cls.model_validate(values)
            config.recall.check_signals()
        except ValidationError as error:
            raise explained(error, origin) from None
        except InvalidInputError as error:
            raise InvalidInputError(f"{origin}: {error}") from None
        return config


@cache
def _built_in_signals(stage: str) -> set[str]:
    """The default preset gives each a weight, in the first stage that has it."""
    recall = _read("default")["recall"]
    return {*recall["weights"]["notes"], *recall[stage]["notes"]}


def _read(name: str) -> dict[str, Any]:
    if name == "default":
        return read_toml(PRESET_FOLDER / "default.toml")
    if name not in PRESETS and not Path(name).exists():
        raise InvalidInputError(f"config {name!r} is neither a file nor a preset ({', '.join(PRESETS)})")
    values = read_toml(PRESET_FOLDER / f"{name}.toml" if name in PRESETS else Path(name))
    base = values.pop("extends", "default")
    if base not in PRESETS:
        raise InvalidInputError(f"{name}: extends: must be one of {', '.join(PRESETS)}")
    if isinstance(ledger := values.get("ledger"), str):
        # From the config's folder, so that a job run from elsewhere uses the same file.
        values["ledger"] = str((Path(name).parent / Path(ledger).expanduser()).resolve())
    return _merge(_read(base), values if values.get("format", 1) != 1 else _from_format_1(values, name))


def _from_format_1(values: dict[str, Any], name: str) -> dict[str, Any]:
    """Without what belonged to the models that format 1 had. A file that names no format may be of that one."""

    def table(*path: str) -> dict[str, Any]:
        found: Any = values
        for key in path:
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}

    table("models").pop("nli", None)
    table("write").pop("inference_weight", None)
    for kind in ("notes", "chats"):
        weights = table("recall", "rerank_weights", kind)
        if weights.keys() & {"needed", "needed_gap"}:
            logging.getLogger("memsys").warning("%s: its rerank_weights.%s suit an older model; tune again", name, kind)
            table("recall", "rerank_weights")[kind] = {
                signal: weights[signal] for signal in weights.keys() & table("recall", "extra_signals").keys()
            }
    return values | {"format": CONFIG_FORMAT}


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge tables key by key. TOML has no null, so `false` removes a table or a number."""
    merged = dict(base)
    for key, value in changes.items():
        old = merged.get(key)
        if value is False and not isinstance(old, bool) and key not in OrgPolicy.model_fields:
            merged.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(old, Mapping) and key not in ModelsConfig.model_fields:
            merged[key] = _merge(old, value)
        else:
            # A model is replaced whole: one model's revision means nothing for another.
            merged[key] = value
    return merged


def _with_removals(values: Mapping[str, Any], base: Mapping[str, Any]) -> dict[str, Any]:
    """Mark what `base` has and `values` lacks, so that merging the result into `base` gives `values`."""
    marked = dict(values) | {key: False for key in base if key not in values}
    for key, value in values.items():
        if isinstance(value, Mapping) and key in base and key not in ModelsConfig.model_fields:
            marked[key] = _with_removals(value, base[key])
    return marked
