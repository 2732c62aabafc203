"""The commands that improve the engine: tune and experiment."""

from pathlib import Path

from memsys.cli.arguments import Commands, Options, add_command, add_run_options, measure_and_value, whole_number
from memsys.cli.printing import print_table, print_tracking


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "tune", run_tune, "memsys tune --dataset cases.jsonl --trials 100")
    add_run_options(parser)
    parser.add_argument("--trials", type=whole_number, default=300, metavar="N", help="in all, counting earlier ones")
    parser.add_argument("--write", action="store_true", help="search the write thresholds too; much slower")
    parser.add_argument("--storage", metavar="URL", help="a database that workers share; default: a file in --out")
    parser.add_argument(
        "--limit",
        type=measure_and_value,
        action="append",
        default=[],
        metavar="MEASURE=NUMBER",
        help="the most that a constraint may be; default: what the starting config has",
    )

    parser = add_command(commands, "experiment", run_experiment, "memsys experiment experiments/signals.toml")
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: runs/ and the file's name")


def run_tune(options: Options) -> None:
    """Search for better weights and thresholds, and write best.toml. Run it again to resume."""
    from memsys.engine.config import Config
    from memsys.harness.cache import OutputCache
    from memsys.harness.loaders import load_dataset
    from memsys.harness.report.html import write_study_report
    from memsys.harness.tracking import log_study
    from memsys.harness.tune.study import Plan, tune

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
    from memsys.harness.experiment import Experiment

    folder = options.out or Path("runs", options.file.stem)
    print(Experiment.read(options.file).run(folder))
    print(f"Configs and results: {folder}")
