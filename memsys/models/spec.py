"""Which model to run."""

from memsys.core.settings import Section


class ModelSpec(Section):
    name: str
    """A Hugging Face repository, or a local folder."""
    revision: str = "main"
    download_mb: int | None = None

    @property
    def key(self) -> str:
        return f"{self.name}@{self.revision}"


class ModelsConfig(Section):
    embedder: ModelSpec
    reranker: ModelSpec | None = None
    nli: ModelSpec | None = None

    @property
    def roles(self) -> dict[str, ModelSpec]:
        return {role: spec for role, spec in self if spec}
