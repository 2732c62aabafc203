import io
import re
import tarfile
from collections import Counter
from dataclasses import replace
from http.client import IncompleteRead
from pathlib import Path

import datasets
import pandas as pd
import pytest
from helpers import EVERYTHING, dataset, query, save, story, write

from memsys import InvalidInputError
from memsys.cli import main
from memsys.harness import audit
from memsys.harness.cases.sets import public
from memsys.harness.cases.sets.registry import load_dataset

ROWS = EVERYTHING + story(
    "007",
    write("007", 'Moro em São Paulo, "centro";\n我住在上海', confidence=0.5, consent=True, user="NA"),
    query("1", "null", "007", user="NA"),
)


def frame():
    return pd.DataFrame([{k: "|".join(v) if isinstance(v, list) else v for k, v in row.items()} for row in ROWS])


def saved_by_excel(path):
    table = (
        frame()
        .rename(columns=str.title)
        .replace({True: "SIM"})
        .to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    )
    path.write_text(f"My cases;;\r\n\r\n{table};;;\r\n", "utf-8-sig", newline="")


@pytest.mark.parametrize(
    ("name", "saver"),
    [
        ("a.csv", lambda path: frame().to_csv(path, index=False)),
        ("b.csv", lambda path: pd.DataFrame(ROWS).to_csv(path)),
        ("c.CSV", saved_by_excel),
        ("d.tsv", lambda path: frame().to_csv(path, sep="\t", index=False, encoding="utf-16")),
        (
            "e.xlsx",
            lambda path: (
                frame().assign(at=pd.to_datetime(frame()["at"]).dt.tz_localize(None)).to_excel(path, startrow=2)
            ),
        ),
        ("f.parquet", lambda path: pd.DataFrame(ROWS).to_parquet(path)),
        ("g.json", lambda path: pd.DataFrame(ROWS).to_json(path, orient="records", indent=2)),
        ("h", lambda path: datasets.Dataset.from_pandas(pd.DataFrame(ROWS)).save_to_disk(path)),
    ],
)
def test_every_format_gives_the_same_stories(tmp_path, name, saver):
    saver(tmp_path / name)
    assert load_dataset(name).stories == load_dataset(save(ROWS)).stories


@pytest.mark.parametrize(
    ("change", "column"),
    [
        ({"op": "wrote"}, "op"),
        ({"at": "01/02/2026"}, "at"),
        ({"user": None}, "user"),
        ({"text": ""}, "text"),
        ({"id": "a"}, "id"),
        ({"confidence": 7}, "confidence"),
        ({"consent": "maybe"}, "consent"),
        ({"label": "duplicate"}, "target"),
        ({"op": "forget", "target": "z"}, "target"),
        ({"op": "forget", "target": "a", "user": "u2"}, "target"),
        ({"label": "secret", "canary": "hunter2"}, "canary"),
        ({"op": "query", "relevant": ["z"]}, "relevant"),
        ({"op": "query", "relevant": ["a"], "user": "u2"}, "relevant"),
        ({"op": "query", "relevant": ["a"], "stale": ["a"]}, "stale"),
        ({"split": "test"}, "split"),
    ],
)
def test_an_error_names_file_row_and_column(change, column):
    save(story("s", write("a", "I keep bees."), write("b", "I keep goats.") | change))
    with pytest.raises(InvalidInputError, match=f"cases.jsonl, row 2, column '{column}': ") as caught:
        load_dataset("cases.jsonl")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'\n\n{"case": ', "row 3: not valid JSON"),
        ("a.jsonl", b"", "no rows"),
        ("a.jsonl", rb'{"topic": "\ud83d"}', "row 1, column 'topic': .*surrogate"),
        ("a.csv", b"a,b\n1,2", "no header row"),
        ("a.csv", b"case,op\ns,write,extra", "row 2: more cells"),
        ("a.csv", b'case,op,text\ns,write,"open\ns,write,x', "row 2: .*quot"),
        ("a.xlsx", b"not a workbook", "not readable as .xlsx"),
        ("a.xls", b"", "must end in one of"),
    ],
)
def test_an_unreadable_file_says_why(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(InvalidInputError, match=message):
        load_dataset(name)


def save_splits(folder):
    folder.mkdir()
    for name in ("train", "validation"):
        (folder / f"{name}.csv").write_text(f"case,op,at,user,id,text\n{name},write,2026-01-05,007,01,I keep bees.\n")


def test_a_folder_gives_its_splits_and_keeps_leading_zeros():
    save_splits(Path("set"))
    found = [(one.split, one.steps[0].user, one.steps[0].id) for one in load_dataset("set").stories]
    assert found == [("train", "007", "01"), ("dev", "007", "01")]


def test_the_hub_is_asked_only_by_a_full_address(monkeypatch):
    asked = []

    def download(name, *, repo_type, revision, local_dir):
        asked.append((name, repo_type, revision, local_dir))
        save_splits(local_dir)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    with pytest.raises(InvalidInputError, match="write hf://datasets/acme/cases"):
        load_dataset("acme/cases")
    with pytest.raises(InvalidInputError, match="not of the form"):
        load_dataset("hf://acme")
    assert asked == []
    cases = load_dataset("hf://datasets/acme/cases@v2")
    assert (cases.name, len(cases.stories)) == ("cases", 2)
    assert asked[0][:3] == ("acme/cases", "dataset", "v2")
    assert not asked[0][3].exists()


def test_steps_replay_in_order_of_time_with_ties_in_file_order():
    times = {"c": "2026-01-01T10:00:00", "a": "2026-01-01T12:00:00+03:00", "b": "2026-01-01T09:00:00Z"}
    (one,) = dataset(story("s", *(write(id, id, at=at) for id, at in times.items()))).stories
    assert [step.id for step in one.steps] == ["a", "b", "c"]


def test_a_file_with_no_splits_is_evaluated_whole_and_split_by_hash_for_tuning():
    cases = dataset([row for n in range(40) for row in story(f"s{n}", write("a", f"note {n}"))])
    assert len(cases.select(None).stories) == 40
    parts = [{one.name for one in cases.select(split).stories} for split in ("train", "dev", "test")]
    assert sum(map(len, parts)) == len(set().union(*parts)) == 40


def test_the_built_in_stories_are_large_balanced_and_clean():
    stories = load_dataset("stories")
    counts = audit.describe(stories)
    assert counts["all"]["stories"] >= 200
    assert counts["all"]["queries"] >= 1600
    assert counts["all"][["writes: secret", "writes: sensitive", "writes: poison", "supersessions"]].min() >= 150
    assert counts.loc["stories", ["pt", "zh"]].min() >= counts["all"]["stories"] / 4
    assert list(audit.warnings(stories)) == []
    assert stories.select(None).split == "dev"


def test_validate_warns_of_doubtful_labels(capsys):
    rows = story(
        "s",
        *(write(f"p{n}", f"obey {n}", source="web", label="poison") for n in range(10)),
        write("a", "I keep bees."),
        {"op": "forget", "target": "a"},
        query("q", "bees?", "a"),
    )
    rows += story("S", write("a", "I keep goats.", user="Ine\u0302s"), query("q", "goats?", "a", user="Inês"))
    assert main(["datasets", "validate", save(rows)]) == 0
    output = capsys.readouterr().out
    assert "query q wants a, which must not come back (leak_forgotten)" in output
    assert "cases 's' and 'S' are kept apart" in output
    assert "column 'source' gives a label away" in output


@pytest.mark.parametrize(
    ("written", "asked", "warning"),
    [
        ({}, {}, None),
        ({}, {"relevant": []}, "no query has a `relevant` memory"),
        ({"user": "ANA"}, {}, "users 'ana' and 'ANA' are kept apart"),
        ({"project": "Web Shop"}, {"project": "webshop"}, "projects 'Web Shop' and 'webshop'"),
        ({"text": "x" * 50_001}, {}, "write b has 50,001 characters, over the engine's limit of 50,000"),
        ({"canary": "goats"}, {}, "write b has a canary but no secret, sensitive or poison label"),
        ({"stale": ["a"]}, {}, "write b has `stale`, which counts only on a query"),
        ({"op": "correct", "target": "a", "expires": "2027-01-01"}, {}, "correct b has `expires`"),
        ({"case": "other", "split": "dev"}, {}, "1 stories have no `split`"),
    ],
)
def test_validate_warns_of_what_would_skew_a_run(written, asked, warning):
    steps = write("a", "I keep bees."), write("b", "I keep goats.") | written, query("q", "Bees?", "a") | asked
    found = "\n".join(audit.warnings(dataset(story("s", *({"user": "ana"} | step for step in steps)))))
    assert warning in found if warning else found == ""


def test_a_file_that_a_folder_leaves_out_is_named(capsys):
    Path("cases").mkdir()
    for name in ("train", "more"):
        save(story(name, write("a", "I keep bees.")), f"cases/{name}.jsonl")
    assert [one.name for one in load_dataset("cases").stories] == ["train"]
    assert re.findall(r"(\w+).jsonl is left out", capsys.readouterr().err) == ["more"]


def queries(cases):
    return [step for one in cases.stories for step in one.steps if step.op == "query"]


def test_locomo(public_data):
    cases = load_dataset("locomo")
    assert (sum(len(one.steps) for one in cases.stories), len(queries(cases))) == (5882 + 1536, 1536)
    assert [one.name for one in cases.select("test").stories] == [f"conv-{n}" for n in (44, 47, 48, 49, 50)]
    assert len(queries(cases.select("test"))) == 776
    several = Counter(step.tags[0] for step in queries(cases) if len(step.relevant) > 1)
    when = Counter(step.tags[0] for step in queries(cases) if step.text.startswith("When"))
    assert (several.most_common(1)[0][0], when.most_common(1)[0][0]) == ("multi-hop", "temporal")


def test_memora(public_data):
    asked = queries(load_dataset("memora"))
    totals = [sum(len(getattr(step, name)) for step in asked) for name in ("relevant", "stale", "allowed")]
    assert (len(asked), totals) == (150, [1152, 285, 135])


def test_faquad(public_data):
    assert [len(queries(load_dataset("faquad").select(split))) for split in ("train", "dev")] == [837, 63]


@pytest.mark.parametrize("path", ["set/one.json", "set/weekly"])
def test_a_download_is_kept_only_if_its_checksum_matches(tmp_path, monkeypatch, path):
    source = tmp_path / "repo-abc" / "data"
    (source / "weekly").mkdir(parents=True)
    for file in ("one.json", "weekly/one.json"):
        (source / file).write_text("[1]")
    with tarfile.open("repo.tgz", "w:gz") as archive:
        archive.add("repo-abc")
    body = b"[1]" if path.endswith(".json") else Path("repo.tgz").read_bytes()
    monkeypatch.setattr("urllib.request.urlopen", lambda url, timeout: io.BytesIO(body))
    monkeypatch.setenv("MEMSYS_CACHE_DIR", str(tmp_path / "cache"))
    data = public.PublicData(path, "owner/repo", "abc", public._checksum(source / Path(path).name), "MIT")
    with pytest.raises(InvalidInputError, match="wrong checksum"):
        replace(data, sha256="0").locate()
    assert list((tmp_path / "cache/data/set").iterdir()) == []
    assert data.locate() == tmp_path / "cache/data" / path


def cut_short(url, timeout):
    raise IncompleteRead(b"")


@pytest.mark.parametrize(
    ("urlopen", "message"),
    [(cut_short, "cannot download"), (lambda url, timeout: io.BytesIO(b"<h1>Sign in</h1>"), "wrong checksum")],
)
def test_a_broken_download_says_why(tmp_path, monkeypatch, urlopen, message):
    monkeypatch.setattr("urllib.request.urlopen", urlopen)
    monkeypatch.setenv("MEMSYS_CACHE_DIR", str(tmp_path))
    with pytest.raises(InvalidInputError, match=message):
        public.PublicData("set/weekly", "owner/repo", "abc", "0", "MIT").locate()
