import shlex
import sys
from pathlib import Path

from helpers import dataset, query, story, write

from memsys import Config
from memsys.harness.evaluate import evaluate
from memsys.models.cache import OutputCache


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
    return evaluate(dataset(rows), system, Config.load("fast"), OutputCache(on_disk=False), **options)


def lines(name):
    return Path(name).read_text().splitlines()
