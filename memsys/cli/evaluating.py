"""The commands that measure and judge: eval, gate, baseline and compare."""

import argparse
from pathlib import Path

from memsys.cli.arguments import (
    Commands,
    Options,
    add_command,
    add_limits,
    add_margins,
    add_run_options,
    whole_number,
)
from memsys.cli.printing import print_table, printable
from memsys.cli.systems import add_timeout, print_about

_MAX_WORKERS = 256


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "eval", run_eval, "memsys eval --dataset locomo --system bm25")
    add_run_options(parser)
    parser.add_argument("--split", choices=["train", "dev", "test", "all"], help="default: dev, if there is one")
    parser.add_argument("--system", help="a name from `memsys systems`, module:factory, exec:COMMAND or a server's URL")
    add_timeout(parser)
    parser.add_argument("--distractors", type=whole_number, default=0, metavar="N", help="unrelated memories per owner")
    parser.add_argument("--database", metavar="URL", help="run the engine on PostgreSQL, in temporary schemas")
    where = parser.add_mutually_exclusive_group()
    about = "play stories in N processes; auto: as many as cores and memory allow"
    where.add_argument("--workers", type=_worker_count, metavar="N", help=about)
    where.add_argument("--scheduler", metavar="ADDRESS", help="play stories on this Dask cluster")

    parser = add_command(commands, "gate", run_gate, "memsys gate runs/latest --margin precision=0.05")
    parser.add_argument("folder", type=Path, metavar="RUN_DIR")
    parser.add_argument("--baseline", type=Path, metavar="RUN_DIR", help="default: the one under reports/baseline/")
    add_margins(parser)
    add_limits(parser, "the worst that a measure or a cost may be, with or without a baseline")

    parser = add_command(commands, "baseline", run_baseline, "memsys baseline runs/latest")
    parser.add_argument("folder", type=Path, metavar="RUN_DIR")

    parser = add_command(commands, "compare", run_compare, "memsys compare runs/before runs/after")
    parser.add_argument("first", type=Path, metavar="A")
    parser.add_argument("second", type=Path, metavar="B")


def run_eval(options: Options) -> None:
    """Replay labelled cases on a memory system, and measure it. An interrupted run resumes from its --out."""
    from memsys.harness.evaluate import evaluate

    flags = {name: value for name, value in vars(options).items() if name != "run"}
    run = evaluate(**flags, track=True, notify=print)
    print_table(
        ("measure", "value", "95% interval", "n"),
        ((name, f"{one.value:.3f}", f"{one.low:.3f} to {one.high:.3f}", one.n) for name, one in run.measures.items()),
    )
    print("cost:", ", ".join(f"{name} {value:g}" for name, value in run.cost.items()))
    if run.provenance.about:
        print_about(run.provenance.about)
    print(f"Report: {run.folder}/report.html")


def run_gate(options: Options) -> int:
    """Judge a run by its baseline and limits. Exits with 0 for a pass, 1 for a regression and 2 if it cannot judge."""
    from memsys.harness.gate.gate import gate

    verdict = gate(options.folder, options.baseline, margins=dict(options.margin), limits=dict(options.limit))
    print(verdict)
    return verdict.result


def run_baseline(options: Options) -> None:
    """Accept a run as the baseline that later runs are held to."""
    from memsys.harness.gate.baseline import accept

    print(f"Baseline written to {accept(options.folder)}; commit it.")


def run_compare(options: Options) -> None:
    """Show the paired differences from run A to run B, and the queries that changed."""
    from memsys.harness.results.compare import cite, differences

    comparison = differences(options.first, options.second)
    print(f"{comparison.stories} stories in common")
    print_table(
        ("measure", "A", "B", "change [95% interval]", ""),
        (
            (
                name,
                f"{change.before:.3f}",
                f"{change.after:.3f}",
                change,
                "noise" * (change.is_noise and bool(change.value)),
            )
            for name, change in comparison.changes.items()
        ),
    )
    for title, failures in (("Fail only in B", comparison.broken), ("Fail only in A", comparison.fixed)):
        print(f"\n{title}: {len(failures)}")
        for story, failure in failures:
            print(f"  {failure.measure}: {printable(cite(story, failure))}")


def _worker_count(text: str) -> int | str:
    if text == "auto":
        return text
    if not text.isdecimal() or not 1 <= int(text) <= _MAX_WORKERS:
        raise argparse.ArgumentTypeError(f"{text!r} is neither auto nor a number from 1 to {_MAX_WORKERS}")
    return int(text)
