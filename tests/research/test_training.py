import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import EVERYTHING, save

from memsys import Config
from memsys.cli import main
from memsys.engine.fitted.classifier import DIRECT, classifier, hashed
from memsys.engine.fitted.files import SHIPPED
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.replay.player import Replay
from memsys.research.training.stacking import Examples, Learner, train

EXPERIMENT = """
format = 1
question = "Do words matter?"
config = "fast"
refit = ["fusion"]
evaluate = [{ dataset = "cases.jsonl", split = "all", measures = ["coverage", "lost"] }]
variants = [{ name = "all" }, { name = "no words", without = ["bm25", "overlap"] }]
"""


def examples(labels):
    generator = np.random.default_rng(0)
    features = [
        {
            "words": hashed([f"word {n % 2}", f"own {n}"]),
            "meaning": generator.normal(50 + n % 3, 0.1, 4).astype(np.float32),
            DIRECT: np.ones(1, np.float32),
        }
        for n in range(len(labels))
    ]
    return Examples(features, labels, [str(n) for n in range(len(labels))])


def test_a_saved_classifier_gives_what_was_learnt(tmp_path):
    data = examples([f"{n % 2} {n % 3}" for n in range(600)])
    experts = {"words": Learner(0.1), "meaning": Learner(0.001, hidden=8, members=2, epochs=200, standardise=True)}
    train(data, experts, Learner(1.0, standardise=True), {}).classifier.save(tmp_path / "toy.npz")
    chances = [classifier("toy", str(tmp_path)).chances(features) for features in data.features]
    assert min(one[label] for one, label in zip(chances, data.labels, strict=True)) > 0.8


def test_held_out_chances_show_no_skill_on_random_labels():
    labels = np.random.default_rng(1).choice(["a", "b"], 600).tolist()
    fitted = train(examples(labels), {"words": Learner(0.001)}, Learner(1.0), {})
    assert np.mean((fitted.chance_of("a") > 0.5) == (np.array(labels) == "a")) == pytest.approx(0.5, abs=0.08)


def test_an_experiment_refits_and_compares_its_variants(monkeypatch, capsys):
    stories = load_dataset("stories").select("train").stories[::20]
    monkeypatch.setattr(
        "memsys.research.training.refit.curriculum", lambda small: [Replay(one, up_to="answers") for one in stories]
    )
    save(EVERYTHING)
    Path("mine").mkdir()
    shutil.copy(SHIPPED / "guard.npz", "mine")
    Path("mine.toml").write_text('extends = "fast"\nfitted = "mine"')
    Path("words.toml").write_text(
        EXPERIMENT.replace('"fast"', '"mine.toml"').replace('["fusion"]', '["association", "fusion"]')
    )
    assert main(["experiment", "words.toml"]) == 0
    assert {path.stem for path in Path(Config.load("runs/words/all/config.toml").fitted).glob("*.npz")} == {
        "guard",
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
