"""Who takes part, and their runs. A finished run is kept, so a board can be built up over several sittings."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from memsys.harness.cases.model import Dataset
from memsys.harness.evaluate import evaluate
from memsys.harness.leaderboard.sets import STORIES, WITHOUT_PROBES
from memsys.harness.results.runs import METRICS_FILE, Run
from memsys.harness.systems.peers.catalogue import peers
from memsys.harness.systems.registry import ENGINE

TUNING_STORIES = 30
"""How many train stories a cut-off is chosen on: enough for one number, and quick on the slowest peer."""
SEARCH_BASELINES = ("bm25", "dense")
_BASELINES = (*SEARCH_BASELINES, "recent", "none", "hermes-files")


@dataclass(frozen=True)
class Contestant:
    name: str
    system: str
    config: str = "default"
    is_peer: bool = False
    uses_llm: bool = False
    is_tuned: bool = False
    """Its cut-off is chosen on the stories' train split, and it runs only on the stories."""
    distractors: int = 0

    def takes(self, dataset: str) -> bool:
        return dataset == STORIES or not self.is_tuned

    def label(self, runs: Mapping[str, Run]) -> str:
        """A peer's says which mode it ran in, and with which model."""
        if self.is_tuned:
            return f"{self.system} (no LLM, tuned)"
        if not self.uses_llm:
            return f"{self.name} (no LLM)" if self.is_peer else self.name
        said = [run.provenance.about for run in runs.values()]
        models = {str(about.settings.get("language model")) for about in said if about}
        return f"{self.name} ({', '.join(sorted(models))})"

    def finished(self, dataset: Dataset, runs: Path) -> Run | None:
        """Its run on these very stories, unless a call failed."""
        own = self.folder(dataset.name, runs)
        run = Run.load(own) if (own / METRICS_FILE).exists() else None
        return run if run and run.provenance.dataset_hash == dataset.hash and not run.failed_calls else None

    def run(self, dataset: Dataset, runs: Path, params: Path | None = None) -> Run:
        return evaluate(
            dataset,
            self.system,
            params=params,
            split=dataset.split,
            config=self.config,
            out=self.folder(dataset.name, runs),
            distractors=self.distractors,
            probes=dataset.name not in WITHOUT_PROBES,
        )

    def folder(self, dataset: str, runs: Path) -> Path:
        return runs / dataset / self.name


DEFAULT, FAST = Contestant(ENGINE, ENGINE), Contestant(f"{ENGINE}-fast", ENGINE, "fast")


def entries() -> list[Contestant]:
    """A peer that needs a service of its own is not among them."""
    local = [peer for peer in peers().values() if peer.is_self_contained or peer.llm_mode_of]
    return [
        DEFAULT,
        FAST,
        *(Contestant(peer.name, peer.name, is_peer=True, uses_llm=bool(peer.llm_mode_of)) for peer in local),
        *(
            Contestant(f"{peer.name}-tuned", peer.name, is_peer=True, is_tuned=True)
            for peer in local
            if not peer.llm_mode_of
        ),
        *(Contestant(name, name) for name in _BASELINES),
    ]
