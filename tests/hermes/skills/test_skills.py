import shutil
from pathlib import Path

import hermes_script
import pytest

from memsys import Config, InvalidInputError
from memsys.hermes.skills.files import read_skill, skill_paths
from memsys.hermes.skills.search import Skills

DEPLOY = "---\nname: deploy\ndescription: Deploy the shop to production\n---\nRun the pipeline."


def put(folder, content):
    path = Path("skills", folder, "SKILL.md")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def names(skills, task="Deploy the shop to production", k=9):
    return [skill.name for skill in skills.find(task, k)]


@pytest.fixture
def skills(tmp_path):
    return Skills(tmp_path, Config.load("fast"))


def test_changed_folders_are_noticed(skills):
    assert names(skills) == []
    path = put("ops/deploy", DEPLOY)
    [found] = skills.find("release the store")
    assert (found.name, found.description, found.path) == ("deploy", "Deploy the shop to production", path.resolve())
    put("ops/deploy", DEPLOY.replace("name: deploy", "name: ship"))
    assert names(skills) == ["ship"]
    assert names(skills, " ") == names(skills, k=0) == []
    shutil.rmtree("skills/ops")
    assert names(skills) == []
    with pytest.raises(InvalidInputError, match="task"):
        skills.find(None)


def test_broken_files_are_reported_and_the_rest_found(skills, caplog):
    put("good", DEPLOY)
    put("latin", DEPLOY.encode() + b"\xe9")
    put("bare", "Deploy the shop.")
    put("mute", "---\nname: mute\ndescription: {a: [b]}\n---\n")
    put("huge", DEPLOY + " " * 1_000_000)
    put("gone", "").unlink()
    Path("skills/gone/SKILL.md").symlink_to("nowhere")
    Path("skills/good/loop").symlink_to(Path("skills").resolve())
    assert names(skills) == ["deploy"]
    assert [Path(problem.split("SKILL.md")[0]).name for problem in caplog.messages] == [
        "bare",
        "gone",
        "huge",
        "latin",
        "mute",
    ]
    put("bare", DEPLOY.replace("name: deploy\n", ""))
    assert sorted(names(skills)) == ["bare", "deploy"]
    assert len(caplog.messages) == 5  # a file that has not changed is not reported again


def test_only_what_hermes_offers_is_found(skills):
    put("deploy", DEPLOY)
    put("off", DEPLOY.replace("name: deploy", "name: unused"))
    put("elsewhere", DEPLOY.replace("name: deploy", "name: elsewhere\nplatforms: [plan9]"))
    put("../team/deploy", DEPLOY)
    put("../team/extra", DEPLOY.replace("name: deploy", "name: extra"))
    Path("config.yaml").write_text("skills: {disabled: [unused], external_dirs: [team, missing]}")
    found = skills.find("Deploy the shop", 9)
    assert {skill.name: skill.path.parts[-3] for skill in found} == {"deploy": "skills", "extra": "team"}


def test_real_hermes_reads_the_same_skills(tmp_path):
    put("windows", "\ufeff" + DEPLOY.replace("\n", "\r\n"))
    put("a/b/colon", DEPLOY.replace("Deploy the", "Use when: you deploy the"))
    put("folded", DEPLOY.replace("description:", "description: >-\n  发布\n "))
    for folder in ("scripts/listed", "folded/references/old", ".archive/old", "node_modules/x"):
        put(folder, DEPLOY)
    code = """
        from pathlib import Path
        from agent.skill_utils import iter_skill_index_files, parse_frontmatter
        paths = iter_skill_index_files(Path(given), "SKILL.md")
        print(json.dumps({str(path): parse_frontmatter(path.read_text())[0]["description"] for path in paths}))
    """
    ours = {str(path): read_skill(path).description for path in skill_paths(tmp_path, None)}
    assert len(ours) == 4
    assert ours == hermes_script.run(tmp_path, code, str(tmp_path / "skills"))


# Model-labelled: a skill's name, description and body, then tasks for it. No setting was fitted to these.
LIBRARY = [line.split("\t") for line in Path(__file__).with_name("skills.tsv").read_text("utf-8").splitlines()[1:]]
UNRELATED = [
    "what is the capital of Mongolia?", "tell me a joke", "thanks, that is all", "how tall do giraffes grow?",
    "vai chover amanhã?", "quem ganhou o jogo ontem?", "今天天气怎么样", "给我写一首关于秋天的诗",
]  # fmt: skip


def test_the_right_procedure_is_found(skills):
    for name, description, body, *_ in LIBRARY:
        put(name, f"---\nname: {name}\ndescription: {description}\n---\n{body}")
    found = [(name, names(skills, task, 3)) for name, _, _, *tasks in LIBRARY for task in tasks]
    first, anywhere = (sum(name in hits[:k] for name, hits in found) for k in (1, 3))
    silent = sum(not skills.find(task) for task in UNRELATED)
    print(f"first {first}, among three {anywhere}, of {len(found)}; nothing for {silent} of {len(UNRELATED)}")
    assert first >= 21
    assert anywhere >= 26
    assert silent >= 5
