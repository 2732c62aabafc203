"""Run Python against the real Hermes, which has an environment of its own."""

import json
import os
import subprocess
import textwrap

import pytest


def start(home, code, given=None):
    """The code finds `given` as a variable."""
    if not (python := os.environ.get("MEMSYS_TEST_HERMES_PYTHON")):
        pytest.skip("set MEMSYS_TEST_HERMES_PYTHON to the Python of an environment with hermes-agent")
    script = f"import json, sys\ngiven = json.loads(sys.argv[1])\n{textwrap.dedent(code)}"
    return subprocess.Popen(
        [python, "-c", script, json.dumps(given)],
        env={"HOME": str(home), "HERMES_HOME": str(home), "PYTHONUTF8": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def run(home, code, given=None):
    """What the code prints, as JSON."""
    with start(home, code, given) as process:
        printed, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return json.loads(printed or "null")
