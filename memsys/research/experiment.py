"""An experiment: variants of the engine, each refitted on train as it asks, and compared on the same stories."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError

from memsys.core.errors import InvalidInputError
from memsys.core.files import write_text
from memsys.core.markdown import markdown_table
from memsys.core.settings import Section, explained, read_toml
from memsys.engine import Config
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.replay.player import Replay
from memsys.harness.scoring.measures import MEASURES, Totals, changes, estimates
from memsys.models.cache import OutputCache
from memsys.research.recording import Recording, record, replay_key
from memsys.research.training.refit import Refitter

Part = Literal["classifiers", "association", "fusion"]


class Variant(Section):
    name: str = Field(pattern=r"^\w[\w .+-]*$")
    config: str | None = None
    """A preset or a file; by default the experiment's."""
    changes: dict[str, Any] = Field(default_factory=dict)
    refit: list[Part] | None = None
    without: list[str] = Field(default_factory=list)
    """Signals that the refitted fusion may not use."""

    @property
    def folder(self) -> str:
        return self.name.replace(" ", "-")


class Evaluated(Section):
    dataset: str
    split: str
    measures: list[str]


class Experiment(Section):
    format: Literal[1]
    question: str
    config: str = "default"
    refit: list[Part] = Field(default_factory=list)
    curriculum: Literal["full", "small"] = "full"
    evaluate: list[Evaluated] = Field(min_length=1)
    variants: list[Variant] = Field(min_length=1)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Everything is checked now, so that a slip in the last variant does not show an hour later."""
        try:
            experiment = cls.model_validate(read_toml(path))
        except ValidationError as error:
            raise explained(error, path) from None
        folders = [variant.folder.casefold() for variant in experiment.variants]
        if twins := [variant.name for variant in experiment.variants if folders.count(variant.folder.casefold()) > 1]:
            raise InvalidInputError(f"{path}: variants would share a folder; rename one of {', '.join(twins)}")
        unknown = {name for one in experiment.evaluate for name in one.measures} - set(MEASURES)
        for variant in experiment.variants:
            known = experiment._start(variant).recall.signals()
            unknown |= set(variant.without) - known
            if variant.without and "fusion" not in experiment._refitted(variant):
                raise InvalidInputError(f"{path}: variant {variant.name!r} has `without`, so it must refit fusion")
        if unknown:
            raise InvalidInputError(f"{path}: no such measure or signal: {', '.join(sorted(unknown))}")
        return experiment

    def run(self, folder: Path) -> str:
        """Write each variant's config and fitted files, and `results.md`, whose text is returned."""
        cache = OutputCache(on_disk=True)
        refitter = Refitter(cache, small=self.curriculum == "small")
        datasets = [load_dataset(one.dataset).select(one.split) for one in self.evaluate]
        key, recorded = "", list[list[Recording]]()
        results = []
        for variant in self.variants:
            config = self._fitted(variant, refitter, cache, folder / variant.folder)
            if replay_key(config) != key:
                key = replay_key(config)
                recorded = [record([Replay(story) for story in one.stories], config, cache) for one in datasets]
            results.append([[recording.totals(config.recall) for recording in one] for one in recorded])
        table = self._table(results)
        write_text(folder / "results.md", table)
        return table

    def _start(self, variant: Variant) -> Config:
        return Config.load(variant.config or self.config).replace(variant.changes)

    def _refitted(self, variant: Variant) -> list[Part]:
        return self.refit if variant.refit is None else variant.refit

    def _fitted(self, variant: Variant, refitter: Refitter, cache: OutputCache, folder: Path) -> Config:
        config, parts = self._start(variant), self._refitted(variant)
        config.copy_fitted(folder)
        if "classifiers" in parts:
            from memsys.research.training.networks import train_networks

            config = train_networks(config, folder, cache)
        if "association" in parts:
            config = refitter.association(config, folder)
        if "fusion" in parts:
            config = refitter.fusion(config, variant.without)
        write_text(folder / "config.toml", config.to_toml())
        return config

    def _table(self, results: list[list[list[Totals]]]) -> str:
        """`results` are by variant, dataset and story."""
        header = ["variant", *(f"{one.dataset} {name}" for one in self.evaluate for name in one.measures)]
        rows = []
        for variant, own in zip(self.variants, results, strict=True):
            cells = (_cells(one.measures, *sides) for one, *sides in zip(self.evaluate, results[0], own, strict=True))
            rows.append([variant.name, *(cell for group in cells for cell in group)])
        splits = " and ".join(f"{one.dataset} ({one.split})" for one in self.evaluate)
        note = f"On {splits}. In brackets is the paired change from the first row, where its 95% interval excludes 0."
        return f"# {self.question}\n\n{note}\n\n{markdown_table(header, rows)}\n"


def run_experiment(file: Path, out: Path | None = None) -> tuple[str, Path]:
    """The results as Markdown, and the folder that holds them with each variant's files."""
    folder = out or Path("runs", file.stem)
    return Experiment.read(file).run(folder), folder


def _cells(measures: list[str], first: list[Totals], own: list[Totals]) -> list[str]:
    values, moved = estimates(own, seed=0), changes(first, own, seed=0)
    notes = {name: f" ({change.value:+.3f})" for name, change in moved.items() if not change.is_noise}
    return [f"{values[name].value:.3f}{notes.get(name, '')}" if name in values else "" for name in measures]
