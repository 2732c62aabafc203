"""Who takes part, and their runs. A finished run is kept, so a board can be built up over several sittings."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from memsys.harness.cases.model import Dataset
from memsys.harness.evaluate import evaluate
from memsys.harness.results.runs import METRICS_FILE, Run
from memsys.harness.systems.peers.catalogue import peers
from memsys.harness.systems.registry import ENGINE

STORIES, LOCOMO = "stories", "locomo"
_BASELINES = ("bm25", "dense", "recent", "none", "hermes-files")


@dataclass(frozen=True)
class Contestant:
    name: str
    system: str
    config: str = "default"
    is_peer: bool = False
    uses_llm: bool = False
    is_tuned: bool = False
    """Its cut-off is chosen on the stories' train split."""

    def label(self, runs: Mapping[str, Run]) -> str:
        """A peer's says which mode it ran in, and with which model."""
        if self.is_tuned:
            return f"{self.system} (no LLM, tuned)"
        if not self.uses_llm:
            return f"{self.name} (no LLM)" if self.is_peer else self.name
        said = [run.provenance.about for run in runs.values()]
        models = {str(about.settings.get("language model")) for about in said if about}
        return f"{self.name} ({', '.join(sorted(models))})"

    def finished(self, dataset: Dataset, folder: Path) -> Run | None:
        """Its run on these very stories, unless a call failed."""
        own = self._folder(dataset, folder)
        run = Run.load(own) if (own / METRICS_FILE).exists() else None
        return run if run and run.provenance.dataset_hash == dataset.hash and not run.failed_calls else None

    def run(self, dataset: Dataset, folder: Path, params: Path | None = None) -> Run:
        """Latency is read from the stories, so they use no cached model output. LoCoMo has nothing to probe for."""
        own, is_timed = self._folder(dataset, folder), dataset.name == STORIES
        return evaluate(
            dataset,
            self.system,
            params=params,
            split=dataset.split,
            config=self.config,
            out=own,
            no_cache=is_timed,
            probes=is_timed,
        )

    def _folder(self, dataset: Dataset, folder: Path) -> Path:
        """LoCoMo's rankings have no cut-off, so there a tuned peer has the run of the plain one."""
        return folder / dataset.name / (self.system if self.is_tuned and dataset.name == LOCOMO else self.name)


def entries() -> list[Contestant]:
    """A peer that needs a service of its own is not among them."""
    local = [peer for peer in peers().values() if peer.is_self_contained or peer.llm_mode_of]
    return [
        Contestant(ENGINE, ENGINE),
        Contestant(f"{ENGINE}-fast", ENGINE, "fast"),
        *(Contestant(peer.name, peer.name, is_peer=True, uses_llm=bool(peer.llm_mode_of)) for peer in local),
        *(
            Contestant(f"{peer.name}-tuned", peer.name, is_peer=True, is_tuned=True)
            for peer in local
            if not peer.llm_mode_of
        ),
        *(Contestant(name, name) for name in _BASELINES),
    ]
