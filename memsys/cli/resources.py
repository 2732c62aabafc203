"""The commands that start a project, and prepare datasets, systems and models."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from memsys.cli.arguments import ConfigName, Seed, Timeout
from memsys.cli.parsing import Commands
from memsys.cli.printing import print_about, print_table, printable
from memsys.harness.systems.time_limit import DEFAULT_TIMEOUT

DatasetArgument = Annotated[str, Argument(metavar="NAME_OR_FILE")]
Force = Annotated[bool, Option("--force", help="replace the file if it exists")]

commands = Commands("Set up")


@commands.add("init", "my-agent")
def init(folder: Annotated[Path, Argument(metavar="DIR")] = Path()) -> None:
    """Write a starter case file, a memory system to adapt and a CI workflow. No file is overwritten."""
    from memsys.harness.systems.starter import COMMANDS, write_starter

    for path, is_new in write_starter(folder).items():
        print(f"Wrote {path}" if is_new else f"Kept {path}, which was already there")
    where = "" if folder == Path() else f", in {folder}"
    print(f"\nNext{where}: measure; if the report looks right, accept the run; then judge each later run by it.")
    print(*(f"  {command}" for command in COMMANDS), sep="\n")


def list_datasets(context: Context) -> None:
    """List the named datasets; or describe, validate or export one, or make one from chat logs."""
    if not context.invoked_subcommand:
        from memsys.harness.cases.sets.registry import NAMED

        print_table(("name", "what it is"), ((name, named.summary) for name, named in NAMED.items()))


datasets = commands.group("datasets", "validate cases.csv", callback=list_datasets, invoke_without_command=True)


@datasets.add("describe", "stories")
def describe_dataset(dataset: DatasetArgument) -> None:
    """Count a dataset's stories, queries and labels, by split and language."""
    from memsys.harness.audit import describe
    from memsys.harness.cases.sets.registry import load_dataset

    cases = load_dataset(dataset)
    print(f"{cases.name}, hash {cases.hash}\n{describe(cases).to_string()}")


@datasets.add("validate", "cases.csv")
def validate_dataset(dataset: DatasetArgument) -> None:
    """Check a dataset's format, and warn of labels that look wrong or that a column gives away."""
    from memsys.harness.audit import warnings
    from memsys.harness.cases.sets.registry import load_dataset

    cases = load_dataset(dataset)
    for warning in warnings(cases):
        print(f"warning: {printable(warning)}")
    rows = sum(len(story.steps) for story in cases.stories)
    print(f"Valid: {len(cases.stories)} stories, {rows} rows, hash {cases.hash}")


@datasets.add("export", "stories stories.xlsx")
def export_dataset(
    dataset: DatasetArgument,
    out: Annotated[Path, Argument(help="a .csv, .xlsx or .jsonl file")],
    split: Annotated[str, Option(help="train, dev, test or all")] = "all",
    force: Force = False,
) -> None:
    """Write a dataset as a file to edit."""
    from memsys.harness.cases.export import export_cases

    print(f"Wrote {export_cases(dataset, out, split=split, force=force)} stories to {out}")


@datasets.add("from-logs", "chats.jsonl --out cases.xlsx")
def from_logs(
    logs: Annotated[list[Path], Argument(help="JSON Lines, JSON, CSV, a workbook, or Hermes' state.db")],
    out: Annotated[Path, Option(metavar="FILE", help="a .csv, .xlsx or .jsonl file")] = Path("cases.xlsx"),
    last: Annotated[int | None, Option(min=1, metavar="N", help="take only the latest N messages")] = None,
    seed: Seed = 0,
    no_drafts: Annotated[bool, Option("--no-drafts", help="draft no relevance labels")] = False,
    keep_sensitive: Annotated[bool, Option("--keep-sensitive", help="keep sensitive messages, with consent")] = False,
    # Not from MEMSYS_CONFIG: a config under test may have its guard turned off.
    config: Annotated[str, Option(help="whose guard finds the secrets: default, fast or a TOML file")] = "default",
    force: Force = False,
) -> None:
    """Turn chat logs into cases. Secrets are cut out, leaks and changes are planted, and labels are drafted."""
    from memsys.harness.logs.convert import cases_from_logs

    counts = cases_from_logs(
        logs, out, last=last, seed=seed, drafts=not no_drafts, keep_sensitive=keep_sensitive, config=config, force=force
    )
    print(*(f"{count:>9,}  {what}" for what, count in counts.items()), sep="\n")
    print(f"Wrote {out}. It holds people's words, and the guard misses some secrets: read it before you share it.")
    if counts["drafted queries"]:
        print("Check `relevant` in the rows whose `labels` is model-labelled.")
    elif not no_drafts:
        print("No relevance label was drafted: no reply drew clearly on what its user said in an earlier session.")
    print(f"Next: memsys eval --dataset {shlex.quote(str(out))} --split all")


def list_systems(context: Context) -> None:
    """List the systems that can be evaluated, and what each missing one needs; or install or check one."""
    if not context.invoked_subcommand:
        from memsys.harness.systems import registry

        print_table(("name", "state", "what it is"), registry.list_systems())
        print('\nYour own: module:factory, "exec:COMMAND", or the URL of a memsys server.')


systems = commands.group("systems", "install mem0", callback=list_systems, invoke_without_command=True)


@systems.add("install", "mem0")
def install(name: str) -> None:
    """Build a peer's own environment in your cache folder, with pip."""
    from memsys.harness.systems.registry import install_system

    print(install_system(name))


@systems.add("check", "my_agent.memory:make")
def check(
    name: Annotated[str, Argument(help="whatever --system takes")],
    config: ConfigName = "default",
    timeout: Timeout = DEFAULT_TIMEOUT,
) -> int:
    """Test that a system keeps the harness' contract. Exits with 1 if it does not, and 2 if it cannot start."""
    from memsys.harness.systems.conformance import check_system

    findings, about, log = check_system(name, config, timeout)
    print_table(("check", "result", ""), findings)
    print_about(about)
    failed = sum(finding.result == "FAIL" for finding in findings)
    if failed and log:
        print("Its last output:", *map(printable, log.splitlines()), sep="\n  ", file=sys.stderr)
    print(f"{failed} of {len(findings)} checks failed." if failed else "It conforms.")
    return 1 if failed else 0


models = commands.group("models", "fetch", help="Prepare the models.")


@models.add("fetch", "--config fast")
def fetch(config: ConfigName = "default") -> None:
    """Download and convert a config's models, or mend them, so that no later command needs the network."""
    from memsys.engine import Config
    from memsys.models.download import cache_folder, fetch_models

    fetch_models(Config.load(config).models_needed(), thorough=True)
    print(f"Ready in {cache_folder() / 'models'}")
    print("For an offline machine, copy that folder into a folder there, and set MEMSYS_CACHE_DIR to the latter.")
