import shlex
import sys
from pathlib import Path

from helpers import dataset, query, story, write

from memsys.harness.evaluate import evaluate


def command(*words):
    return f"exec:{shlex.join([sys.executable, *words])}"


def scripted(*flags):
    return command(str(Path(__file__).with_name("scripted_peer.py")), *flags)


def asking(*questions):
    """A story for each question."""
    return [
        row
        for number, text in enumerate(questions)
        for row in story(f"s{number}", write("cat", "My cat is called Miso."), query("q", text, "cat"))
    ]


def evaluated(rows, system, **options):
    return evaluate(dataset(rows), system, config="fast", no_cache=True, **options)


def lines(name):
    return Path(name).read_text().splitlines()
