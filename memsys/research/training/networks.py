"""Train the teacher and its student from nothing, and log both to MLflow."""

import random
from dataclasses import asdict
from pathlib import Path

import torch
from transformers import AutoTokenizer

from memsys.core.progress import warn
from memsys.engine import Config
from memsys.harness.results.tracking import tracking, try_logging
from memsys.models.adapter import AdaptedEncoder
from memsys.models.cache import OutputCache
from memsys.models.download import snapshot
from memsys.models.inference import Models
from memsys.models.spec import ModelSpec
from memsys.research.training.examples import chat, guard, relations, relevance
from memsys.research.training.optimise import Encoded, Example, Recipe, taught, train

TEACHER = Recipe(layers=12, rank=96, epochs=4, rate=3.5e-4)
STUDENT = Recipe(layers=4, rank=192, epochs=9, rate=6e-4)


def train_networks(config: Config, folder: Path, cache: OutputCache) -> Config:
    """On a GPU if there is one. The teacher adapts the reranker, and the student the default embedder."""
    shipped, device = Config.load().models, "cuda" if torch.cuda.is_available() else "cpu"
    reranker = config.models.reranker or shipped.roles["reranker"]
    every = examples(Models(shipped, cache))
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(snapshot(reranker)).backend_tokenizer
    data = Encoded.of(every, tokenizer, device)
    teacher = AdaptedEncoder(snapshot(reranker), TEACHER.layers, TEACHER.rank)
    teacher.start_from_reranker(snapshot(reranker))
    _train("teacher", teacher.to(device), reranker, TEACHER, data, folder)
    student = AdaptedEncoder(snapshot(shipped.embedder), STUDENT.layers, STUDENT.rank)
    _train("student", student.to(device), shipped.embedder, STUDENT, taught(teacher, data), folder)
    return config.replace({"fitted": str(folder.resolve())})


def examples(models: Models) -> list[Example]:
    return [
        *relevance.examples(models, random.Random("relevance")),
        *relations.examples(models, random.Random("relations")),
        *guard.examples(random.Random("guard")),
        *chat.examples(random.Random("chat")),
    ]


def _train(name: str, model: AdaptedEncoder, base: ModelSpec, recipe: Recipe, data: Encoded, folder: Path) -> None:
    losses: dict[str, float] = {}

    def note(epoch: int, loss: float) -> None:
        losses[f"loss_epoch_{epoch + 1:02}"] = loss
        warn(f"{name}: epoch {epoch + 1} of {recipe.epochs}, loss {loss:.4f}")

    def log() -> str:
        with tracking() as tracker:
            parameters = asdict(recipe) | {"base": base.key, "examples": len(data.lengths)}
            return tracker.log(f"train {name}", parameters, losses, [path])

    train(model, data, recipe, note)
    model.save(path := folder / f"{name}.npz", base.model_dump())
    try_logging(log, warn)
