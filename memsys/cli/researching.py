"""The commands that improve the engine: tune, experiment and leaderboard."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from memsys.cli.arguments import ConfigName, DatasetName, NoCache, OutFolder, Seed, bounds_option
from memsys.cli.parsing import Commands
from memsys.cli.printing import print_error, print_table

commands = Commands("Research")


@commands.add("tune", "--dataset cases.jsonl --trials 100")
def tune(
    context: Context,
    dataset: DatasetName = "stories",
    config: ConfigName = "default",
    out: Annotated[Path, Option(metavar="DIR")] = Path("runs", "tune"),
    trials: Annotated[int, Option(min=0, metavar="N", help="in all, counting earlier ones")] = 300,
    write: Annotated[bool, Option("--write", help="search the write thresholds too; much slower")] = False,
    storage: Annotated[str | None, Option(help="a PostgreSQL URL that workers share; default: a file in --out")] = None,
    limit: Annotated[list[Any] | None, bounds_option("the most that a constraint may be; default: as at start")] = None,
    no_cache: NoCache = False,
    seed: Seed = 0,
) -> None:
    """Search for better weights and thresholds, and write best.toml. Run it again to resume."""
    from memsys.research.tuning.study import tune

    flags = {name: value for name, value in context.params.items() if name != "limit"}
    study = tune(**flags, limits=dict(limit or ()), track=True, notify=print)
    print(f"{len(study.trials)} trials, {sum(trial.feasible for trial in study.trials)} feasible")
    if study.test:
        rows = ((name, f"{change.before:.3f}", f"{change.after:.3f}", change) for name, change in study.test.items())
        print_table(("on test", "start", "chosen", "change [95% interval]"), rows)
    print(f"{study.conclusion}\nConfig: {out / 'best.toml'}\nReport: {out / 'report.html'}")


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

    failures = build_leaderboard(system or (), runs, out, print)
    for failure in failures:
        print_error(f"no score for {failure}")
    return int(bool(failures))
