"""What is public stays as surface.txt lists it, one promise to a line. Run this file to rewrite the list."""

import ast
import inspect
import re
from importlib.metadata import distribution
from typing import get_args

import pytest
from helpers import ROOT
from pydantic import BaseModel
from typer.core import TyperGroup

import memsys
from memsys import pytest_plugin
from memsys.cli import main, root_command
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

# The sections that describe each name. A member or a keyword is promised only if code in one of them shows it.
SECTIONS = {
    "Config": ["engine.md#Configuration"],
    "Hit": ["recall.md#Recall"],
    "Memory": ["engine.md#The engine", "engine.md#Calls"],
    "MemoryFiles": ["hermes-memory.md#Memory files"],
    "Outcome": ["engine.md#Calls"],
    "Record": ["engine.md#Records"],
    "Run": ["python.md#Calls", "python.md#A run"],
    "Scope": ["engine.md#The engine"],
    "cases_from_logs": ["logs.md#From Python"],
    "export_cases": ["cases.md#Export"],
    **{name: ["python.md#Calls"] for name in ("compare", "evaluate", "gate", "tune")},
}


def code_about(name):
    """The code spans and blocks of its sections, one to a line."""
    found = []
    for page, _, heading in (section.partition("#") for section in SECTIONS[name]):
        text = (ROOT / "docs" / page).read_text("utf-8")
        section = re.search(rf"(?ms)^#+ {heading}\n(.*?)(?=^##+ |\Z)", text)[1]
        found += [code for _, code in re.findall(r"(?s)(```|`)(.+?)\1", section)]
    return "\n".join(found)


def shown_call(name, function, code):
    """The lines of `call`, less the options that the code does not name."""
    needed, *options = call(name, function)
    yield needed
    yield from (line for line in options if re.search(rf"\b{line.split()[1].partition('=')[0]}\b", code))


def call(name, function):
    """What a call needs is one line and each option another, so that only a new option is an addition."""
    given = [one for one in inspect.signature(function).parameters.values() if one.name not in ("self", "cls")]
    needed = [
        f"{one.name}=" if one.kind is one.KEYWORD_ONLY else f"**{one.name}" if one.kind is one.VAR_KEYWORD else one.name
        for one in given
        if one.default is one.empty
    ]
    yield f"{name}({', '.join(needed)})"
    for place, one in enumerate(given, 1):
        if one.default is not one.empty:
            default = "..." if inspect.isfunction(one.default) else repr(one.default)
            yield f"{name}: {one.name}={default}" + ("" if one.kind is one.KEYWORD_ONLY else f", argument {place}")


def members(name, kind, code):
    fields = {*getattr(kind, "model_fields", ()), *getattr(kind, "__dataclass_fields__", ())}
    inherited = {member for base in kind.__bases__ if base.__name__ in memsys.__all__ for member in dir(base)}
    if re.search(rf"\b{name}\(", code):
        yield from shown_call(f"{name}.__init__", kind.__init__, code)
    if f"with {name}" in code:
        yield from call(f"{name}.__enter__", kind.__enter__)
    for member in {*dir(kind), *fields} - inherited:
        value = None if member in fields else getattr(kind, member, None)
        if inspect.isfunction(value) or inspect.ismethod(value):
            if re.search(rf"(?m)(?:^|\.){member}\(", code):
                yield from shown_call(f"{name}.{member}", value, code)
        elif re.search(rf"(?m)^{'' if name == 'Scope' else '[.]'}{member}$", code):
            yield f"{name}.{member}"


def python_names():
    for name in memsys.__all__:
        kind = getattr(memsys, name)
        if inspect.isfunction(kind):
            yield from shown_call(name, kind, code_about(name))
            continue
        yield name
        for base in kind.__bases__:
            if base.__name__ in memsys.__all__ or (base.__module__ == "builtins" and base is not object):
                yield f"{name} is a {base.__name__}"
        if not issubclass(kind, Exception):
            yield from members(name, kind, code_about(name))


def keys(model, prefix=""):
    for name, field in model.model_fields.items():
        tables = [
            kind
            for kind in (field.annotation, *get_args(field.annotation))
            if isinstance(kind, type) and issubclass(kind, BaseModel)
        ]
        is_named_by_user = tables and get_args(field.annotation)[:1] == (str,)
        yield from (
            keys(tables[0], f"{prefix}{name}.{'NAME.' if is_named_by_user else ''}") if tables else [prefix + name]
        )


def commands(command, path="memsys"):
    def spelling(one):
        if one.param_type_name == "argument":
            return one.name.upper()
        return one.opts[0] + ("" if one.is_flag else " VALUE" * one.nargs)

    yield " ".join([path, *(spelling(one) for one in command.params if one.required)])
    for one in command.params:
        if not one.required:
            yield f"{path} [{spelling(one)}]"
        yield from (f"{path}: {one.opts[0]} takes {choice}" for choice in one.type_descriptor.choices or ())
    for name, action in command.commands.items() if isinstance(command, TyperGroup) else ():
        yield from commands(action, f"{path} {name}")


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


def surface():
    gate = inspect.unwrap(pytest_plugin.memsys_gate)(None, None)
    vocabulary = {name: getattr(records, name) for name in ("MemoryType", "Source", "Sensitivity", "State", "Status")}
    parts = {
        "python": python_names(),
        "value": (f"{name} {value}" for name, kind in vocabulary.items() for value in get_args(kind)),
        "reason": reason_codes(),
        "config": ["extends", *keys(memsys.Config)],
        "preset": PRESETS,
        "signal": [*SIGNALS, *RERANK_SIGNALS],
        "experiment": keys(Experiment),
        "command": commands(root_command()),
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


def test_only_what_the_docs_show_is_promised():
    class Shelf:
        size = colour = 0

        def put(self, book, *, at=None, force=False): ...

        def dust(self): ...

    shown = set(members("Shelf", Shelf, "put(book)\nat\n.size\ncolour\ndust"))
    assert shown == {"Shelf.put(book)", "Shelf.put: at=None", "Shelf.size"}


def test_flags_are_spelt_in_full(capsys):
    assert main(["recall", "tea", "--expl"]) == 2
    assert "No such option" in capsys.readouterr().err


def test_docs_and_starter_files_import_only_public_names():
    templates = [path for path in SOURCE.glob("**/starter/templates/*") if path.is_file()]
    assert templates
    for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *templates):
        assert not re.findall(r"(?:from|import) memsys\.\w+", path.read_text("utf-8")), path


if __name__ == "__main__":
    PIN.write_text("".join(f"{line}\n" for line in surface()), "utf-8")
