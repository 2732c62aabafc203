"""The commands that improve the engine: tune, experiment and leaderboard."""

import sys
from pathlib import Path

from memsys.cli.arguments import Commands, Options, add_command, add_limits, add_run_options, whole_number
from memsys.cli.printing import print_table, print_tracking
from memsys.core.errors import InvalidInputError, MemsysError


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
    from memsys.engine import Config
    from memsys.harness.cases.sets.registry import load_dataset
    from memsys.harness.results.report.html import write_study_report
    from memsys.harness.results.tracking import log_study
    from memsys.models.cache import OutputCache
    from memsys.research.tuning.study import Plan, tune

    plan = Plan(options.trials, options.seed, options.write, options.storage, dict(options.limit))
    folder = options.out or Path("runs", "tune")
    cache = OutputCache(on_disk=not options.no_cache)
    outcome = tune(load_dataset(options.dataset), Config.load(options.config), plan, cache, folder)
    write_study_report(outcome, folder)
    print(f"{len(outcome.trials)} trials, {sum(trial.feasible for trial in outcome.trials)} feasible")
    if outcome.test:
        print_table(
            ("on test", "start", "chosen", "change [95% interval]"),
            ((name, f"{change.before:.3f}", f"{change.after:.3f}", change) for name, change in outcome.test.items()),
        )
    print(outcome.conclusion)
    print(f"Config: {folder / 'best.toml'}\nReport: {folder / 'report.html'}")
    print_tracking(lambda: log_study(outcome, folder))


def run_experiment(options: Options) -> None:
    """Fit and compare the variants of the engine that a TOML file describes."""
    from memsys.research.experiment import Experiment

    folder = options.out or Path("runs", options.file.stem)
    print(Experiment.read(options.file).run(folder))
    print(f"Configs and results: {folder}")


def run_leaderboard(options: Options) -> int:
    """Compare memsys, the baselines and the installed peers on the test splits. Exits with 1 if one could not run."""
    from memsys.harness.cases.sets.registry import load_dataset
    from memsys.harness.results.leaderboard.chart import draw
    from memsys.harness.results.leaderboard.entries import LOCOMO, STORIES, entries
    from memsys.harness.results.leaderboard.page import CHART_FILE, page

    named = {entry.name: entry for entry in entries()}
    if unknown := set(options.system or ()) - named.keys():
        raise InvalidInputError(f"{min(unknown)!r} is not one of {', '.join(named)}")
    datasets, failures = [load_dataset(name).select("test") for name in (STORIES, LOCOMO)], []
    for name in options.system or named:
        try:
            for dataset in datasets:
                if not named[name].finished(dataset, options.runs):
                    print(f"{name} on {dataset.name}")
                    if failed := named[name].run(dataset, options.runs).failed_calls:
                        failures.append(f"{name}: {failed} calls failed on {dataset.name}")
        except MemsysError as error:
            failures.append(f"{name}: {error}")
    board = {
        entry: runs
        for entry in named.values()
        if (runs := {one.name: run for one in datasets if (run := entry.finished(one, options.runs))})
    }
    if board:
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "leaderboard.md").write_text(page(board), "utf-8")
        draw(board, options.out / CHART_FILE)
        print(f"Leaderboard: {options.out / 'leaderboard.md'}")
    for failure in failures:
        print(f"memsys: no score for {failure}", file=sys.stderr)
    return int(bool(failures))
