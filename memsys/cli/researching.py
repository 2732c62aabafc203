"""The commands that improve a system: tune, experiment and leaderboard."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from memsys.cli.arguments import (
    AnswerK,
    ConfigName,
    DatasetName,
    MaxTokens,
    NoCache,
    OutFolder,
    ParamTexts,
    Seed,
    SystemName,
    Timeout,
    WorkerCount,
    bounds_option,
)
from memsys.cli.parsing import Commands
from memsys.cli.printing import print_error, print_table, printable
from memsys.harness.systems.time_limit import DEFAULT_TIMEOUT

commands = Commands("Research")


@commands.add("tune", "--dataset cases.csv --system my_memory:MyMemory --space space.toml")
def tune(
    context: Context,
    dataset: DatasetName = "stories",
    system: SystemName = None,
    space: Annotated[
        Path | None, Option(metavar="FILE", help="TOML; default: the engine's weights and thresholds")
    ] = None,
    param: ParamTexts = None,
    config: ConfigName = "default",
    out: Annotated[Path, Option(metavar="DIR")] = Path("runs", "tune"),
    trials: Annotated[int | None, Option(min=0, metavar="N", help="in all; default: 300, or 48 with --space")] = None,
    write: Annotated[bool, Option("--write", help="search the write thresholds too; much slower")] = False,
    storage: Annotated[str | None, Option(help="a PostgreSQL URL that workers share; default: a file in --out")] = None,
    limit: Annotated[list[Any] | None, bounds_option("the most that a constraint may be; default: as at start")] = None,
    k: AnswerK = 5,
    max_tokens: MaxTokens = None,
    workers: WorkerCount = None,
    no_prune: Annotated[bool, Option("--no-prune", help="play every trial to its end")] = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    no_cache: NoCache = False,
    seed: Seed = 0,
) -> None:
    """Search for a system's best parameters, and write best.toml. Run it again to resume."""
    from memsys.harness.systems.parameters import described, parse_params
    from memsys.research.tuning.study import tune

    flags = {name: value for name, value in context.params.items() if name not in ("limit", "param")}
    study = tune(**flags, params=parse_params(param or ()), limits=dict(limit or ()), track=True, notify=print)
    print(study.counted)
    if study.test:
        rows = ((name, f"{change.before:.3f}", f"{change.after:.3f}", change) for name, change in study.test.items())
        print_table(("on test", "start", "chosen", "change [95% interval]"), rows)
    print(study.conclusion)
    if study.params is None:
        print(f"Config: {out / 'best.toml'}")
    else:
        print(f"Chosen: {printable(described(study.params)) or 'the defaults'}; for eval, --params {out / 'best.toml'}")
    print(f"Report: {out / 'report.html'}")


@commands.add("experiment", "experiments/signals.toml")
def experiment(file: Path, out: OutFolder = None) -> None:
    """Fit and compare the variants of the engine that a TOML file describes."""
    from memsys.research.experiment import run_experiment

    table, folder = run_experiment(file, out)
    print(f"{table}\nConfigs and results: {folder}")


@commands.add("leaderboard", "--system mem0")
def leaderboard(
    system: Annotated[list[str] | None, Option(metavar="NAME", help="only this one; default: all with no LLM")] = None,
    runs: Annotated[Path, Option(metavar="DIR", help="finished runs there are reused")] = Path("runs", "leaderboard"),
    out: Annotated[Path, Option(metavar="DIR")] = Path("reports"),
) -> int:
    """Compare memsys, the baselines and the installed peers on the test splits. Exits with 1 if one could not run."""
    from memsys.harness.leaderboard.build import build_leaderboard
    from memsys.research.tuning.study import tune

    failures = build_leaderboard(system or (), runs, out, print, tune)
    for failure in failures:
        print_error(f"no score for {failure}")
    return int(bool(failures))
