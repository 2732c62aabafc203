import random
import shutil
from pathlib import Path

import torch
from helpers import EVERYTHING, ROOT, save
from transformers import AutoTokenizer

from memsys import Config
from memsys.cli import main
from memsys.engine.extraction.statements import marked
from memsys.engine.fitted.files import SHIPPED
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.replay.player import Replay
from memsys.models import tasks
from memsys.models.adapter import AdaptedEncoder
from memsys.models.download import snapshot
from memsys.models.inference import Models
from memsys.research.training.curriculum import curriculum
from memsys.research.training.examples.corpus import training_stories, written_stories
from memsys.research.training.optimise import Encoded, Example, Recipe, taught, train

EXPERIMENT = """
format = 1
question = "Do words matter?"
config = "fast"
refit = ["fusion"]
evaluate = [{ dataset = "cases.jsonl", split = "all", measures = ["coverage", "lost"] }]
variants = [{ name = "all" }, { name = "no words", without = ["bm25", "overlap"] }]
"""


def toy_examples(generator):
    """A text is a secret if it names a fruit, and the fruit is the secret part."""
    for _ in range(300):
        word = generator.choice(["apple", "pear", "chair", "window"])
        text = f"{generator.choice(['see', 'take the', 'we have a'])} {word}"
        is_fruit = word in ("apple", "pear")
        spans = [(len(text) - len(word), len(text))] if is_fruit else []
        yield Example(tasks.guard(text, "user"), {"secret": is_fruit}, {"secret_part": spans})


def test_a_trained_network_is_saved_converted_and_used_by_the_engine():
    base = Config.load().models.embedder
    tokenizer = AutoTokenizer.from_pretrained(snapshot(base)).backend_tokenizer
    data = Encoded.of(list(toy_examples(random.Random(0))), tokenizer, "cpu")
    torch.manual_seed(0)
    teacher, student = (AdaptedEncoder(snapshot(base), layers=1, rank=4) for _ in range(2))
    recipe, losses = Recipe(1, 4, epochs=4, rate=5e-3, tokens_per_batch=512), []
    train(teacher, data, recipe, lambda _, loss: losses.append(loss))
    assert losses[-1] < losses[0] / 2
    train(student, taught(teacher, data), recipe, lambda *_: None)
    Path("mine").mkdir()
    student.save(Path("mine/student.npz"), base.model_dump())
    config = Config.load("fast").replace({"fitted": "mine"})
    pairs = [tasks.guard(text, "user") for text in ("take the pear", "take the chair")]
    fruit, other = config.classifier(Models(config.models)).predict(pairs, ("secret", "secret_part"))
    assert fruit.chance("secret") > 0.5 > other.chance("secret")
    assert marked("take the pear", fruit, "secret_part") == "pear"


def test_no_example_comes_from_a_set_that_is_only_for_tests():
    """LoCoMo may not be used commercially, and the other splits must stay unseen."""
    assert not [path for path in (ROOT / "memsys/research/training").rglob("*.py") if "locomo" in path.read_text()]
    assert {story.split for story in written_stories()} == {"train"}
    held_out = {replay.story.name for replay in curriculum(small=False, reranked=True)}
    assert held_out
    assert held_out.isdisjoint(story.name for story in training_stories())


def test_an_experiment_refits_and_compares_its_variants(monkeypatch, capsys):
    stories = load_dataset("stories").select("train").stories[::20]
    monkeypatch.setattr(
        "memsys.research.training.refit.curriculum", lambda **_: [Replay(one, up_to="answers") for one in stories]
    )
    save(EVERYTHING)
    Path("mine").mkdir()
    shutil.copy(SHIPPED / "student.npz", "mine")
    Path("mine.toml").write_text('extends = "fast"\nfitted = "mine"')
    Path("words.toml").write_text(
        EXPERIMENT.replace('"fast"', '"mine.toml"').replace('["fusion"]', '["association", "fusion"]')
    )
    assert main(["experiment", "words.toml"]) == 0
    assert {path.stem for path in Path(Config.load("runs/words/all/config.toml").fitted).glob("*.npz")} == {
        "student",
        "association",
    }
    assert "| all | 1.000 | 0.000 |" in Path("runs/words/results.md").read_text()
    weights = [Config.load(f"runs/words/{name}/config.toml").recall.weights.notes for name in ("all", "no-words")]
    assert weights[0]["overlap"] > 0 == weights[1]["overlap"]
    Path("words.toml").write_text(EXPERIMENT.replace('"bm25"', '"bm52"'))
    assert main(["experiment", "words.toml"]) == 2
    assert "no such measure or signal: bm52" in capsys.readouterr().err


def test_variants_cannot_share_a_folder(capsys):
    Path("words.toml").write_text(EXPERIMENT.replace('{ name = "all" }', '{ name = "No-words" }'))
    assert main(["experiment", "words.toml"]) == 2
    assert "rename one of No-words, no words" in capsys.readouterr().err
