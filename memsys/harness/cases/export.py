"""Give a dataset to people as a file that they can edit."""

from os import PathLike, fspath

from memsys.core import checks
from memsys.core.errors import InvalidInputError
from memsys.harness.cases.formats.writing import check_target, write_cases
from memsys.harness.cases.model import SPLITS
from memsys.harness.cases.sets.registry import load_dataset


def export_cases(
    dataset: str | PathLike[str], out: str | PathLike[str], *, split: str = "all", force: bool = False
) -> int:
    """Write a named set or a case file as `.csv`, `.xlsx` or `.jsonl`. Returns the number of stories."""
    if not isinstance(dataset, str | PathLike):
        raise InvalidInputError(f"dataset must be a name or the path of a file, not a {type(dataset).__name__}")
    path, split = checks.path("out", out), checks.choice("split", split, (*SPLITS, "all"))
    check_target(path, force=checks.flag("force", force))
    cases = load_dataset(fspath(dataset)).select(split)
    write_cases(cases, path)
    return len(cases.stories)
