"""The command that compares answers with memory on and off."""

import argparse
import math
from contextlib import suppress
from pathlib import Path

from memsys.cli.arguments import Commands, Options, add_command, whole_number
from memsys.cli.systems import add_timeout


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "answer", run_answer, "memsys answer runs/latest --sample 100")
    parser.add_argument("folder", type=Path, metavar="RUN_DIR")
    parser.add_argument("--dataset", metavar="NAME_OR_FILE", help="the run's cases; needed if they were a file")
    parser.add_argument(
        "--reader",
        metavar="MODEL",
        help="a Hugging Face NAME[@REVISION] or folder, or the endpoint's model; default: google/flan-t5-base",
    )
    parser.add_argument("--endpoint", metavar="URL", help="an OpenAI-compatible API; its key is $MEMSYS_LLM_API_KEY")
    parser.add_argument("--prices", type=_price, nargs=2, metavar=("INPUT", "OUTPUT"), help="per million tokens")
    add_timeout(parser)
    parser.add_argument("--max-tokens", type=_count, default=32, metavar="N", help="in an answer; default: 32")
    parser.add_argument("--batch", type=_count, default=8, metavar="N", help="prompts at a time; default: 8")
    parser.add_argument("--sample", type=_count, metavar="N", help="ask only this many questions")
    parser.add_argument("--seed", type=whole_number, default=0)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: RUN_DIR")


def run_answer(options: Options) -> None:
    """Answer a run's questions with no memory, with the system's memories and with the labelled evidence."""
    from memsys.harness.answers import summary
    from memsys.harness.answers.answer import answer
    from memsys.harness.results.runs import ANSWERS_FILE

    results = answer(**{name: value for name, value in vars(options).items() if name != "run"})
    folder = options.out or options.folder
    print(f"{summary.as_markdown(results)}\n\nAnswers: {folder / ANSWERS_FILE}")


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 1 or more")
    return int(text)


def _price(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a price such as 0.15")
