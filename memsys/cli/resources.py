"""The commands that start a project, and look after datasets and models."""

from pathlib import Path

from memsys.cli.arguments import Commands, Options, add_command, add_config
from memsys.cli.printing import print_table, printable


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "init", init, "memsys init my-agent")
    parser.add_argument("folder", type=Path, nargs="?", default=Path(), metavar="DIR", help="default: here")

    parser = add_command(commands, "datasets", list_datasets, "memsys datasets validate cases.csv")
    actions = parser.add_subparsers(title="actions", metavar="ACTION")
    for name, run in (("describe", describe_dataset), ("validate", validate_dataset)):
        add_command(actions, name, run, f"memsys datasets {name} stories").add_argument(
            "dataset", metavar="NAME_OR_FILE"
        )

    parser = commands.add_parser("models", help="Prepare the models.", epilog="Example: memsys models fetch")
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    add_config(add_command(actions, "fetch", fetch, "memsys models fetch --config fast"))


def init(options: Options) -> None:
    """Write a starter case file, a memory system to adapt and a CI workflow. No file is overwritten."""
    from memsys.harness.systems.starter import COMMANDS, write_starter

    for path, is_new in write_starter(options.folder).items():
        print(f"Wrote {path}" if is_new else f"Kept {path}, which was already there")
    where = "" if options.folder == Path() else f", in {options.folder}"
    print(f"\nNext{where}: measure; if the report looks right, accept the run; then judge each later run by it.")
    print(*(f"  {command}" for command in COMMANDS), sep="\n")


def list_datasets(options: Options) -> None:
    """List the named datasets; or describe or validate one."""
    from memsys.harness.cases.sets.registry import NAMED

    print_table(("name", "what it is"), ((name, named.summary) for name, named in NAMED.items()))


def describe_dataset(options: Options) -> None:
    """Count a dataset's stories, queries and labels, by split and language."""
    from memsys.harness.audit import describe
    from memsys.harness.cases.sets.registry import load_dataset

    dataset = load_dataset(options.dataset)
    print(f"{dataset.name}, hash {dataset.hash}\n{describe(dataset).to_string()}")


def validate_dataset(options: Options) -> None:
    """Check a dataset's format, and warn of labels that look wrong or that a column gives away."""
    from memsys.harness.audit import warnings
    from memsys.harness.cases.sets.registry import load_dataset

    dataset = load_dataset(options.dataset)
    for warning in warnings(dataset):
        print(f"warning: {printable(warning)}")
    rows = sum(len(story.steps) for story in dataset.stories)
    print(f"Valid: {len(dataset.stories)} stories, {rows} rows, hash {dataset.hash}")


def fetch(options: Options) -> None:
    """Download and convert a config's models, or mend them, so that no later command needs the network."""
    from memsys.engine import Config
    from memsys.models.download import cache_folder, fetch_models

    fetch_models(Config.load(options.config).models_needed(), thorough=True)
    print(f"Ready in {cache_folder() / 'models'}")
    print("For an offline machine, copy that folder into a folder there, and set MEMSYS_CACHE_DIR to the latter.")
