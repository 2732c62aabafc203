"""Mem0's open-source library. With a language model it infers what to keep; without, each write is kept as it is."""

import inspect
import os
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from adapter import About, Adapter, Hit, Scope, language_model, safe_name, said, serve, unset_variables


class StoryTime(datetime):
    """Takes the place of Mem0's wall clock, so that its own expiry and timestamps follow the story."""

    current = datetime.now(UTC)

    @classmethod
    def now(cls, tz: tzinfo | None = None) -> Self:
        return cls.fromtimestamp(cls.current.timestamp(), tz)


class Mem0(Adapter):
    def start(self) -> About:
        # Mem0 reads these on import. With an OpenRouter key it would build a client for that service.
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(Path.cwd()), HF_HUB_OFFLINE="1")
        unset_variables("OPENROUTER_", "OPENAI_")
        self._llm = language_model()
        from mem0.configs import prompts
        from mem0.memory import main

        main.datetime = prompts.datetime = StoryTime
        self._library = main
        return About(
            versions={name: version(name) for name in ("mem0ai", "qdrant-client")},
            settings={
                "language model": self._llm.name if self._llm else "none",
                "infer": bool(self._llm),
                "store": "embedded Qdrant",
                "threshold": inspect.signature(main.Memory.search).parameters["threshold"].default,
                "keyword_search": find_spec("fastembed") is not None,
                "entity_boost": find_spec("spacy") is not None,
                "expiry": "its own, to the day, on the story's clock",
            },
            lacks=["conflicts"],
            calls=["extract"] if self._llm else [],
        )

    def open(self, folder: Path) -> None:
        endpoint = {"openai_base_url": f"{os.environ['MEMSYS_MODELS_URL']}/v1", "api_key": "unused"}
        llm = self._llm and {"openai_base_url": self._llm.url, "api_key": self._llm.key, "model": self._llm.name}
        store = {"path": str(folder / "qdrant"), "embedding_model_dims": int(os.environ["MEMSYS_EMBEDDER_DIMENSION"])}
        self._memory = self._library.Memory.from_config(
            {
                "embedder": {"provider": "openai", "config": {"model": os.environ["MEMSYS_EMBEDDER"], **endpoint}},
                "llm": {"provider": "openai", "config": llm or endpoint},  # built even if it is never called
                "vector_store": {"provider": "qdrant", "config": {**store, "on_disk": True}},
                "history_db_path": str(folder / "history.db"),
            }
        )

    def remember(self, text: str, scope: Scope, **options: Any) -> list[str]:
        StoryTime.current, speaker, expires = options["at"], options.get("speaker"), options.get("expires")
        message = {"role": "assistant" if options.get("source") == "agent" else "user", "content": said(text, speaker)}
        last_day = expires and (expires.astimezone(UTC) - timedelta(microseconds=1)).date()
        return self._add([message], scope, speaker, last_day)

    def extract(self, messages: list[dict[str, Any]], scope: Scope, *, at: datetime, consent: bool) -> list[str]:
        StoryTime.current = at
        return self._add([{"role": one["role"], "content": one["content"]} for one in messages], scope)

    def recall(self, query: str, scope: Scope, *, k: int, at: datetime, min_score: float | None = None) -> list[Hit]:
        StoryTime.current = at
        filters = {"user_id": _user(scope), "project": {"in": ["", scope.project or ""]}}
        cut_off = {} if min_score is None else {"threshold": min_score}
        found = self._memory.search(query, filters=filters, top_k=k, **cut_off)["results"]
        return [Hit(one["id"], one["memory"], one["score"]) for one in found]

    def correct(self, id: str, text: str, scope: Scope, *, at: datetime) -> str:
        StoryTime.current = at
        old = self._memory.get(id)
        last_day = old.get("expiration_date")
        holds = last_day and last_day >= at.astimezone(UTC).date().isoformat()
        self._memory.update(id, said(text, old["metadata"]["speaker"]), expiration_date=last_day if holds else None)
        return id

    def forget(self, id: str, scope: Scope) -> None:
        self._memory.delete(id)

    def fill(self, texts: Sequence[str], scope: Scope, *, at: datetime) -> None:
        StoryTime.current = at
        self._add([{"role": "user", "content": text} for text in texts], scope)

    def close(self) -> None:
        self._memory.vector_store.client.close()
        self._memory.close()

    def _add(
        self, messages: list[dict[str, str]], scope: Scope, speaker: str | None = None, last_day: date | None = None
    ) -> list[str]:
        added = self._memory.add(
            messages,
            user_id=_user(scope),
            # The model is shown the memories and messages of the same agent, and must not see another project's.
            agent_id=safe_name(scope.project) if self._llm else None,
            metadata={"project": scope.project or "", "speaker": speaker},
            expiration_date=last_day,
            infer=bool(self._llm),
        )
        return [str(one["id"]) for one in added["results"]]


def _user(scope: Scope) -> str:
    """Mem0 has no organisations, refuses spaces, and takes `*` for everyone."""
    return f"{quote(scope.org, safe='')}/{quote(scope.user, safe='')}"


if __name__ == "__main__":
    serve(Mem0())
