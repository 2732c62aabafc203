"""The commands that measure and judge: eval, gate, baseline, compare, trec and answer."""

import math
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Context, Option

from memsys.cli.arguments import (
    AnswerK,
    ConfigName,
    DatasetName,
    Margins,
    MaxTokens,
    NoCache,
    OutFolder,
    ParamTexts,
    RunFolder,
    Seed,
    SystemName,
    Timeout,
    WorkerCount,
    bounds_option,
)
from memsys.cli.parsing import Commands
from memsys.cli.printing import print_about, print_table, printable
from memsys.harness.systems.time_limit import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from memsys.harness.results.runs import Run

commands = Commands("Measure and judge")

ByColumn = Annotated[str | None, Option(metavar="COLUMN", help="the measures for each value of a column of the cases")]
_ESTIMATE = ("measure", "value", "95% interval", "n")


def _estimate(one: Any) -> tuple[str, str, int]:
    return f"{one.value:.3f}", f"{one.low:.3f} to {one.high:.3f}", one.n


def _price(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise BadParameter(f"{text!r} is not a price such as 0.15")


@commands.add("eval", "--dataset locomo --system bm25")
def evaluate(
    context: Context,
    dataset: DatasetName = "stories",
    split: Annotated[
        Literal["train", "dev", "test", "all"] | None, Option(help="default: dev, if there is one")
    ] = None,
    cases: Annotated[list[str] | None, Option("--case", metavar="NAME", help="only this story")] = None,
    tags: Annotated[list[str] | None, Option("--tag", metavar="TAG", help="only the stories with this tag")] = None,
    system: SystemName = None,
    param: ParamTexts = None,
    params: Annotated[Path | None, Option(metavar="FILE", help="the [params] of a study's best.toml")] = None,
    name: Annotated[str | None, Option(help="of the run, in MLflow and in tables")] = None,
    k: AnswerK = 5,
    max_tokens: MaxTokens = None,
    config: ConfigName = "default",
    out: OutFolder = None,
    distractors: Annotated[int, Option(min=0, metavar="N", help="unrelated memories per owner")] = 0,
    repeat: Annotated[int, Option(min=1, metavar="N", help="plays of each story, to show the gate its noise")] = 1,
    database: Annotated[
        str | None, Option(metavar="URL", help="run the engine in temporary PostgreSQL schemas")
    ] = None,
    workers: WorkerCount = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="play stories on this Dask cluster")] = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    no_cache: NoCache = False,
    by: ByColumn = None,
    seed: Seed = 0,
) -> None:
    """Replay labelled cases on a memory system, and measure it. An interrupted run resumes from its --out."""
    from memsys.harness.evaluate import evaluate
    from memsys.harness.systems.parameters import parse_params, read_params

    flags: dict[str, Any] = context.params | {"params": read_params(params) | parse_params(param or ())}
    del flags["param"]
    print_run(evaluate(**flags, track=True, notify=print), by)


def print_run(run: "Run", by: str | None = None) -> None:
    print_table(_ESTIMATE, ((name, *_estimate(one)) for name, one in run.measures.items()))
    if by is not None:
        table = run.by(by)
        print()
        rows = ((*key, *_estimate(one)) for key, one in zip(table.index, table.itertuples(), strict=True))
        print_table((printable(table.index.names[0]), *_ESTIMATE), rows)
    print("cost:", ", ".join(f"{name} {value:g}" for name, value in run.cost.items()))
    print_about(run.provenance.about)
    print(f"Report: {run.folder}/report.html")


@commands.add("gate", "runs/latest --margin precision=0.05")
def gate(
    folder: RunFolder,
    baseline: Annotated[Path | None, Option(metavar="RUN_DIR", help="default: the one under reports/baseline/")] = None,
    margin: Margins = None,
    limit: Annotated[list[Any] | None, bounds_option("the worst that a measure or a cost may be")] = None,
) -> int:
    """Judge a run by its baseline and limits. Exits with 0 for a pass, 1 for a regression and 2 if it cannot judge."""
    from memsys.harness.gate.gate import gate

    verdict = gate(folder, baseline, margins=dict(margin or ()), limits=dict(limit or ()))
    print(verdict)
    return verdict.result


@commands.add("baseline", "runs/latest")
def baseline(folder: RunFolder) -> None:
    """Accept a run as the baseline that later runs are held to."""
    from memsys.harness.gate.baseline import accept

    print(f"Baseline written to {accept(folder)}; commit it.")


@commands.add("compare", "runs/bm25 runs/dense runs/mine --out tables")
def compare(
    first: Annotated[Path, Argument(metavar="A")],
    second: Annotated[Path, Argument(metavar="B")],
    more: Annotated[list[Path] | None, Argument(metavar="[MORE]...")] = None,
    by: ByColumn = None,
    measure: Annotated[list[str] | None, Option(metavar="NAME", help="or a cost; default: all measures")] = None,
    out: Annotated[
        Path | None, Option(metavar="PATH", help="a .md, .csv, .tex, .png, .pdf or .svg file; or a folder, for all")
    ] = None,
) -> None:
    """Compare runs with run A, by paired tests. Writes tables for a paper, and a plot."""
    from memsys.harness.results.compare import compare_and_save, failures_only_in
    from memsys.harness.results.comparison.tables import sections
    from memsys.harness.results.pairing import cite

    comparison, files = compare_and_save([first, second, *(more or ())], by, measure, out)
    print(comparison.subject)
    for title, tables in sections(comparison):
        if title:
            print(f"\n{title}")
        for header, *rows in tables:
            print()
            print_table(header, rows)
    print(f"\n{comparison.method}")
    for letter, place in () if more or by or measure else (("B", 1), ("A", 0)):
        failures = failures_only_in(comparison, place)
        print(f"\nFail only in {letter}, {comparison.labels[place]}: {len(failures)}")
        for story, failure in failures:
            print(f"  {failure.measure}: {printable(cite(story, failure))}")
    for file in files:
        print(f"Wrote {file}")


@commands.add("trec", "runs/latest")
def trec(folder: RunFolder, out: Annotated[Path | None, Option(metavar="DIR", help="default: RUN_DIR")] = None) -> None:
    """Export a run's rankings and labels as TREC run and qrels files."""
    from memsys.harness.results.runs import Run

    for file in Run.load(folder).to_trec(out or folder):
        print(f"Wrote {file}")


@commands.add("answer", "runs/latest --sample 100")
def answer(
    context: Context,
    folder: RunFolder,
    dataset: Annotated[str | None, Option(help="the run's cases; needed if they were a file")] = None,
    reader: Annotated[
        str | None,
        Option(help="a Hugging Face NAME[@REVISION] or folder, or the endpoint's model; default: google/flan-t5-base"),
    ] = None,
    endpoint: Annotated[str | None, Option(help="an OpenAI-compatible API; its key is $MEMSYS_LLM_API_KEY")] = None,
    prices: Annotated[
        tuple[float, float] | None, Option(parser=_price, metavar="INPUT OUTPUT", help="per million tokens")
    ] = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    max_tokens: Annotated[int, Option(min=1, metavar="N", help="in an answer")] = 32,
    batch: Annotated[int, Option(min=1, metavar="N", help="prompts at a time")] = 8,
    sample: Annotated[int | None, Option(min=1, metavar="N", help="ask only this many questions")] = None,
    seed: Seed = 0,
    out: Annotated[Path | None, Option(metavar="DIR", help="default: RUN_DIR")] = None,
) -> None:
    """Answer a run's questions with no memory, with the system's memories and with the labelled evidence."""
    from memsys.harness.answers import summary
    from memsys.harness.answers.answer import answer
    from memsys.harness.results.runs import ANSWERS_FILE

    print(f"{summary.as_markdown(answer(**context.params))}\n\nAnswers: {(out or folder) / ANSWERS_FILE}")
