"""`eval` with parameters, a name, a budget, and a few of the stories."""

from pathlib import Path

import pytest
from helpers import dataset, query, save, story, write
from mlflow import MlflowClient
from tunable import PROCESS, SYSTEM, Words, rows

from memsys import InvalidInputError, Run, evaluate, gate
from memsys.cli import main
from memsys.harness.gate.baseline import accept
from memsys.harness.systems.parameters import parse_params, shown

CASES = dataset(rows(2))


def precision(system, **options):
    run = evaluate(CASES, system, **options)
    assert not run.failed_calls
    return run.measures["precision"].value


def test_a_value_is_toml_or_else_text():
    texts = ["a=1", "b=0.5", "c=true", "d=[1, 'x']", 'e="7"', "f=org/model", "g=x=y", "h=", "i=1 # one", "j=1,2"]
    assert list(parse_params(texts).values()) == [1, 0.5, True, [1, "x"], "7", "org/model", "x=y", "", "1 # one", "1,2"]
    for wrong in (["hunter2"], ["=hunter2"], ["a=hunter2", "a=2"]):
        with pytest.raises(InvalidInputError) as error:
            parse_params(wrong)
        assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("system", [SYSTEM, PROCESS, lambda folder, shortest=1: Words(folder, shortest)])
def test_a_parameter_reaches_the_factory_or_recall_or_the_harness(system):
    assert precision(system, params={"threshold": 0.4}) == 0.5
    assert precision(system, params={"threshold": 0.4, "shortest": 3}) == 1
    assert precision(system, params={"min_score": 0.6}) == 1
    with pytest.raises(InvalidInputError, match=r"no parameter treshold; it takes shortest, .*threshold, min_score"):
        evaluate(CASES, system, params={"treshold": 1})


def test_a_missing_parameter_and_a_cut_off_without_scores_are_named():
    with pytest.raises(InvalidInputError, match="give --param size=VALUE"):
        evaluate(CASES, lambda folder, size: Words(folder))
    assert "needs hits with a score" in evaluate(CASES, "recent", params={"min_score": 1}).stories["s0"].errors[0]


def test_the_engines_parameters_are_paths_of_its_config():
    run = evaluate(CASES, config="fast", cases="s0", params={"recall.threshold": 1}, probes=False)
    assert (run.provenance.config["recall"]["threshold"], run.measures["coverage"].value) == (1, 0)


def test_mlflow_tells_variants_apart_and_nothing_holds_a_secret(capfd):
    flags = ["eval", "--dataset", save(rows(1)), "--param", "url=https://ana:hunter2@db.test/x"]
    assert main([*flags, "--system", SYSTEM, "--param", "api_key=hunter3", "--name", "mine", "--out", "a"]) == 0
    assert main([*flags, "--system", SYSTEM, "--param", "api_key=wrong-hunter4", "--param", "shortest=2"]) == 0
    assert main([*flags, "--system", PROCESS, "--param", "api_key=wrong-hunter5", "--out", "c"]) == 0
    assert "is not valid at" in Run.load("c").stories["s0"].errors[0]
    assert Run.load("a").provenance.params == {"url": "https://db.test/x", "api_key": "[masked]"}
    client = MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}")
    runs = client.search_runs([client.get_experiment_by_name("memsys").experiment_id], order_by=["start_time"])
    assert (runs[0].info.run_name, runs[1].data.params["params.shortest"]) == ("mine", "2")
    assert "shortest=2" in runs[1].info.run_name
    saved = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"hunter" not in saved + str(capfd.readouterr()).encode()


def test_secrets_are_known_by_name_or_form_and_other_values_stay():
    kept = {"max_tokens": 9, "sort_key": "age", "model": "org/all-MiniLM-L6-v2", "use_auth": True, "author": "Ana"}
    assert shown(kept) == kept
    hidden = {
        "password": 123456,
        "accessToken": "123456",
        "llm": {"headers": [{"Authorization": "123456"}]},
        "dsn": "host=db password=123456",
        "a": "sk-proj-abc123456defghi",
        "b": "f00d123456c0ffeef00dc0ffee",
        "c": "https://db.test/?sig=123456",
    }
    assert "123456" not in str(shown(hidden))


def test_another_value_of_a_masked_parameter_does_not_resume(capsys):
    class Stops(Words):
        def remember(self, text, scope, **options):
            if "Miso1" in text:
                raise KeyboardInterrupt
            return super().remember(text, scope, **options)

    for key, said in (("first-key", ""), ("first-key", "resuming"), ("other-key", "starting again")):
        with pytest.raises(KeyboardInterrupt):
            evaluate(CASES, Stops, params={"api_key": key}, out="out")
        assert said in capsys.readouterr().err


def test_a_budget_cuts_answers_but_not_rankings_and_runs_are_gated_only_alike():
    whole, one = evaluate(CASES, SYSTEM), evaluate(CASES, SYSTEM, k=1)
    tokens = int(one.cost["context_tokens"])
    fitting, short = (evaluate(CASES, SYSTEM, max_tokens=most) for most in (tokens, tokens - 1))
    assert [run.queries.loc[0, "returned"] for run in (whole, one, fitting, short)] == [
        ["cat", "car"],
        ["cat"],
        ["cat"],
        [],
    ]
    assert short.measures["mrr"].value == 1
    with pytest.raises(InvalidInputError, match="the run has k=1, and its baseline k=5"):
        gate(one, whole)
    assert len({accept(run) for run in (whole, one, fitting)}) == 3
    with pytest.raises(InvalidInputError, match="k must be 1 or more"):
        evaluate(CASES, SYSTEM, k=0)


def test_a_budget_cuts_a_context():
    class Briefing(Words):
        def context(self, query, scope, **options):
            return "- I keep bees.\n- I sail on Sundays."

    cases = dataset(story("s", write("a", "I keep bees."), query("q", "Hello", must=["bees", "sail"])))
    runs = (evaluate(cases, Briefing, max_tokens=most, probes=False) for most in (None, 6))
    assert [run.measures["context_coverage"].value for run in runs] == [1, 0.5]


def test_cases_and_tags_pick_whole_stories(capsys):
    cases = dataset(rows(5))
    assert list(evaluate(cases, SYSTEM, cases=["s4", "s1"]).stories) == ["s1", "s4"]
    run = evaluate(cases, SYSTEM, tags="even")
    assert list(run.stories) == ["s0", "s2"]
    with pytest.raises(InvalidInputError, match="only tag even"):
        accept(run)
    for flags, said in (("--tag evn", "nearest are even"), ("--case s1 --tag even", "none of those cases")):
        assert main(["eval", "--dataset", save(rows(5)), "--system", SYSTEM, *flags.split()]) == 2
        assert said in capsys.readouterr().err
