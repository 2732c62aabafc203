"""What memsys adds to Typer: examples, help in sections, and options that several commands share."""

import inspect
import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from itertools import islice
from typing import Any, TypeVar

from typer import Typer
from typer.core import TyperCommand, TyperGroup, TyperOption

Function = TypeVar("Function", bound=Callable[..., int | None])

_FLAG = re.compile(r"--?[A-Za-z][^\s=]*(=|\Z)|--\Z")


class Commands(Typer):
    """A section of `memsys --help`, or the actions of one command. A function's docstring is its help."""

    def __init__(self, section: str = "Actions", path: str = "memsys") -> None:
        super().__init__(cls=_Group, rich_markup_mode=None, add_completion=False)
        self._section, self._path = section, path

    def add(self, name: str, example: str = "") -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.command(name, cls=_Command, **self._help(name, example))(_with_shared_options(function))
            return function

        return register

    def group(self, name: str, example: str, **settings: Any) -> "Commands":
        actions = Commands(path=f"{self._path} {name}")
        self.add_typer(actions, name=name, **self._help(name, example), **settings)
        return actions

    def _help(self, name: str, example: str) -> dict[str, Any]:
        # Typer does not wrap a paragraph that opens with \b.
        return {"epilog": f"\b\nExample: {self._path} {name} {example}".rstrip(), "rich_help_panel": self._section}


class _Group(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Typer's own sections need Rich, which doubles the time of --help."""
        sections: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            summary = (command.help or "").partition(". ")[0].removesuffix(".")
            sections.setdefault(vars(command)["rich_help_panel"], []).append((name.ljust(11), summary))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer alone takes the text "- buy milk" for a flag, and `--out --dry-run` for a folder and a real run."""
        options = (one for one in self.params if isinstance(one, TyperOption) and not one.is_flag)
        counts = {flag: option.nargs for option in options for flag in option.opts}
        flags, texts, words = [], list[str](), iter(args)
        for word in words:
            if word == "--":
                texts += words
            elif not _FLAG.match(word):
                texts.append(word)
            else:
                values = list(islice(words, counts.get(word, 0)))
                if len(values) < counts.get(word, 0) or any(map(_FLAG.match, values)):
                    ctx.fail(f"{word} lacks a value")
                flags += [re.sub(r"^(-\w)=(?=.)", r"\1", word), *values]
        return super().parse_args(ctx, [*flags, "--", *texts])


def _with_shared_options(function: Callable[..., int | None]) -> Callable[..., int | None]:
    """A parameter whose type is a dataclass stands for that class's fields, each of which is an option."""
    own = inspect.signature(function).parameters
    shared: dict[str, Any] = {name: one.annotation for name, one in own.items() if is_dataclass(one.annotation)}

    def run(**values: Any) -> int | None:
        for name, kind in shared.items():
            values[name] = kind(**{field.name: values.pop(field.name) for field in fields(kind)})
        return function(**values)

    parameters = [one for name, one in own.items() if name not in shared]
    parameters += [one for kind in shared.values() for one in inspect.signature(kind).parameters.values()]
    signature = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in parameters])
    run.__doc__, vars(run)["__signature__"] = function.__doc__, signature
    return run
