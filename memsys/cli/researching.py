"""The commands that improve the engine: tune, experiment and leaderboard."""

import sys
from pathlib import Path

from memsys.cli.arguments import Commands, Options, add_command, add_limits, add_run_options, whole_number
from memsys.cli.printing import print_table


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "tune", run_tune, "memsys tune --dataset cases.jsonl --trials 100")
    add_run_options(parser)
    parser.add_argument("--trials", type=whole_number, default=300, metavar="N", help="in all, counting earlier ones")
    parser.add_argument("--write", action="store_true", help="search the write thresholds too; much slower")
    parser.add_argument(
        "--storage", metavar="URL", help="postgresql://..., for a study that workers share; default: a file in --out"
    )
    add_limits(parser, "the most that a constraint may be; default: what the starting config has")

    parser = add_command(commands, "experiment", run_experiment, "memsys experiment experiments/signals.toml")
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: runs/ and the file's name")

    parser = add_command(commands, "leaderboard", run_leaderboard, "memsys leaderboard --system mem0")
    parser.add_argument("--system", action="append", metavar="NAME", help="run only this one; default: all that can")
    parser.add_argument("--runs", type=Path, default=Path("runs", "leaderboard"), metavar="DIR", help="reused if there")
    parser.add_argument("--out", type=Path, default=Path("reports"), metavar="DIR")


def run_tune(options: Options) -> None:
    """Search for better weights and thresholds, and write best.toml. Run it again to resume."""
    from memsys.research.tuning.study import tune

    flags = {name: value for name, value in vars(options).items() if name not in ("run", "limit", "out")}
    folder = options.out or Path("runs", "tune")
    outcome = tune(**flags, out=folder, limits=dict(options.limit), track=True, notify=print)
    print(f"{len(outcome.trials)} trials, {sum(trial.feasible for trial in outcome.trials)} feasible")
    if outcome.test:
        print_table(
            ("on test", "start", "chosen", "change [95% interval]"),
            ((name, f"{change.before:.3f}", f"{change.after:.3f}", change) for name, change in outcome.test.items()),
        )
    print(outcome.conclusion)
    print(f"Config: {folder / 'best.toml'}\nReport: {folder / 'report.html'}")


def run_experiment(options: Options) -> None:
    """Fit and compare the variants of the engine that a TOML file describes."""
    from memsys.research import experiment

    table, folder = experiment.run_experiment(options.file, options.out)
    print(table)
    print(f"Configs and results: {folder}")


def run_leaderboard(options: Options) -> int:
    """Compare memsys, the baselines and the installed peers on the test splits. Exits with 1 if one could not run."""
    from memsys.harness.leaderboard.build import build_leaderboard

    failures = build_leaderboard(options.system or (), options.runs, options.out, print)
    for failure in failures:
        print(f"memsys: no score for {failure}", file=sys.stderr)
    return int(bool(failures))
