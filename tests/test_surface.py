"""What is public stays as surface.txt lists it, one promise to a line. Run this file to rewrite the list."""

import argparse
import ast
import dataclasses
import inspect
import re
from importlib.metadata import distribution
from typing import get_args

import pytest
from helpers import ROOT
from pydantic import BaseModel

import memsys
from memsys import pytest_plugin
from memsys.cli import build_parser
from memsys.core import records
from memsys.engine.config import PRESETS
from memsys.engine.recall.signals import RERANK_SIGNALS, SIGNALS
from memsys.harness.cases import model as cases
from memsys.harness.cases.sets.registry import NAMED
from memsys.harness.scoring.measures import MEASURES
from memsys.harness.systems.contract import System
from memsys.harness.systems.peers.adapters.adapter import PROTOCOL
from memsys.harness.systems.peers.catalogue import peers
from memsys.harness.systems.registry import ENTRY_POINTS, SUMMARIES
from memsys.hermes.plugin.schemas import TOOLS
from memsys.research.experiment import Experiment

PIN = ROOT / "tests" / "surface.txt"
SOURCE = ROOT / "memsys"

# Other modules of memsys use these, so they have no underscore, but users are not promised them.
INTERNAL = {
    "Config": {"policy_of"},
    "Memory": {"__init__", "model_calls", "store"},
    "MemoryFiles": {"discard", "make_room", "note_use"},
    "Record": {"normalised", "standing", "corrected_by", "superseded_by"},
    "Hit": {"of"},
    "Run": {"is_silent", "write"},
    "Scope": {"owner", "reaches"},
}


def call(name, function):
    """What a call needs is one line and each option another, so that only a new option is an addition."""
    given = [one for one in inspect.signature(function).parameters.values() if one.name not in ("self", "cls")]
    needed = [
        f"{one.name}=" if one.kind is one.KEYWORD_ONLY else "**" * (one.kind is one.VAR_KEYWORD) + one.name
        for one in given
        if one.default is one.empty
    ]
    yield f"{name}({', '.join(needed)})"
    for place, one in enumerate(given, 1):
        if one.default is not one.empty:
            default = "..." if inspect.isfunction(one.default) else repr(one.default)
            yield f"{name}: {one.name}={default}" + f", argument {place}" * (one.kind is not one.KEYWORD_ONLY)


def python_names():
    for name in memsys.__all__:
        kind = getattr(memsys, name)
        if inspect.isfunction(kind):
            yield from call(name, kind)
            continue
        bases = [
            base.__name__ for base in kind.__bases__ if base.__name__ in memsys.__all__ or base.__module__ == "builtins"
        ]
        yield name
        yield from (f"{name} is a {base}" for base in bases if base != "object")
        if issubclass(kind, Exception):
            continue
        fields = {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else ()
        # Of the data classes, users make only these.
        special = ("__init__", "__enter__") if not fields or name in ("Scope", "Outcome") else ()
        for member in vars(kind):
            if member in INTERNAL.get(name, ()) or (member.startswith(("_", "model_config")) and member not in special):
                continue
            value = getattr(kind, member)
            yield from (
                call(f"{name}.{member}", value)
                if inspect.isfunction(value) or inspect.ismethod(value)
                else [f"{name}.{member}"]
            )


def keys(model, prefix=""):
    for name, field in model.model_fields.items():
        tables = [
            kind
            for kind in (field.annotation, *get_args(field.annotation))
            if isinstance(kind, type) and issubclass(kind, BaseModel)
        ]
        is_named_by_user = tables and get_args(field.annotation)[:1] == (str,)
        yield from keys(tables[0], f"{prefix}{name}.{'NAME.' * bool(is_named_by_user)}") if tables else [prefix + name]


def commands(parser):
    def values(action):
        value = "VALUE" if action.option_strings else action.dest.upper()
        count = {None: 1, "?": 1, "*": 1, "+": 1}.get(action.nargs, action.nargs)
        return f" {value}" * count + "..." * (action.nargs in ("*", "+"))

    groups = [one for one in parser._actions if isinstance(one, argparse._SubParsersAction)]
    actions = [one for one in parser._actions if one not in groups and one.dest != "help"]
    required = (
        "".join(f" {flag}" for flag in one.option_strings[-1:]) + values(one) for one in actions if one.required
    )
    yield parser.prog + "".join(required)
    for action in actions:
        for spelling in action.option_strings or [""]:
            if not action.required:
                yield f"{parser.prog} [{(spelling + values(action)).strip()}]"
            yield from (f"{parser.prog}: {spelling or action.dest} takes {one}" for one in action.choices or ())
    for group in groups:
        for command in group.choices.values():
            yield from commands(command)


DOCS = "".join(path.read_text("utf-8") for path in (SOURCE.parent / "docs").glob("*.md"))


def reason_codes():
    """The strings that the engine puts in an outcome or in a verdict of the guard."""
    place = {"Outcome": 2, "Admission": 1}
    for path in (SOURCE / "engine").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and (first := place.get(getattr(node.func, "id", None))):
                given = [*node.args[first : first + 1], *(one.value for one in node.keywords if one.arg == "reason")]
                parts = (part for argument in given for part in ast.walk(argument))
                yield from (part.value for part in parts if isinstance(part, ast.Constant) and part.value)


def variables():
    return {name for path in SOURCE.rglob("*.py") for name in re.findall(r"\bMEMSYS_[A-Z_]+", path.read_text("utf-8"))}


def is_shown(line):
    """Of Python's names, only those that the docs show are promised."""
    name = re.match(r"[\w.]+", line)[0].rpartition(".")[2]
    return name.startswith("_") or re.search(rf"[`.]{name}[`(]|\b{name}\(", DOCS)


def surface():
    gate = inspect.unwrap(pytest_plugin.memsys_gate)(None, None)
    vocabulary = {name: getattr(records, name) for name in ("MemoryType", "Source", "Sensitivity", "State", "Status")}
    parts = {
        "python": filter(is_shown, python_names()),
        "value": (f"{name} {value}" for name, kind in vocabulary.items() for value in get_args(kind)),
        "reason": reason_codes(),
        "config": ["extends", *keys(memsys.Config)],
        "preset": PRESETS,
        "signal": [*SIGNALS, *RERANK_SIGNALS],
        "experiment": keys(Experiment),
        "command": commands(build_parser()),
        "environment": variables(),
        "pytest": call("memsys_gate", gate),
        "protocol": [
            f"exec: version {PROTOCOL}",
            *(line for name, method in vars(System).items() if name[0] != "_" for line in call(name, method)),
        ],
        "entry point": [ENTRY_POINTS, *(f"{one.group} {one.name}" for one in distribution("memsys").entry_points)],
        "case": [
            *(f"column {name}" for name in cases.Step.model_fields if name != "extra"),
            *(
                f"{name.lower()} {value}"
                for name in ("Op", "Label", "Split")
                for value in get_args(getattr(cases, name))
            ),
        ],
        "measure": MEASURES,
        "dataset": NAMED,
        "system": [*SUMMARIES, *peers()],
        "hermes tool": (f"{tool['name']} {name}" for tool in TOOLS for name in tool["parameters"]["properties"]),
    }
    return [f"{title:13}{line}" for title, lines in parts.items() for line in sorted(set(lines))]


@pytest.fixture(scope="module")
def pinned():
    return set(PIN.read_text("utf-8").splitlines())


def test_nothing_public_is_removed_or_changed(pinned):
    if gone := sorted(pinned - set(surface())):
        advice = "This is a break: users rely on these. Keep them working, and add the new form beside them."
        pytest.fail("\n".join([advice, *gone]), pytrace=False)


def test_all_that_is_public_is_listed(pinned):
    if new := [line for line in surface() if line not in pinned]:
        advice = "New, and kept for good. Make them private, or add them to the list: python tests/test_surface.py"
        pytest.fail("\n".join([advice, *new]), pytrace=False)


def test_only_a_new_option_keeps_a_signature():
    before = set(call("f", lambda text, k=5, *, at=None: None))
    assert before < set(call("f", lambda text, k=5, scope=None, *, new=1, at=None: None))
    for changed in (
        lambda text, scope, k=5, *, at=None: None,
        lambda text, scope=None, k=5, *, at=None: None,
        lambda text, k=6, *, at=None: None,
        lambda text, k=5, *, at=None, needed: None,
        lambda words, k=5, *, at=None: None,
    ):
        assert before - set(call("f", changed))


def test_reason_codes_and_variables_are_documented():
    manual = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in {*reason_codes(), *variables()} if not re.search(rf"`\$?{name}`", manual)] == []


def test_flags_are_spelt_in_full():
    with pytest.raises(SystemExit):
        build_parser().parse_args(["recall", "tea", "--expl"])


def test_docs_and_starter_files_import_only_public_names():
    templates = (SOURCE / "harness" / "starter" / "templates").glob("*.*")
    for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *templates):
        assert not re.findall(r"(?:from|import) memsys\.\w+", path.read_text("utf-8")), path


if __name__ == "__main__":
    PIN.write_text("".join(f"{line}\n" for line in surface()), "utf-8")
