"""Stands in for `brv` 3.14.0, with its output, its detached daemon and its cached index. One file for each write.

The first argument is a folder of the test's: calls are logged there, and a file `fail-COMMAND` there fails one.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

TREE = Path.cwd() / ".brv" / "context-tree"
SOURCE, INDEX = TREE.with_name("source"), TREE.with_name("index")
RECORD = Path(os.environ["BRV_DATA_DIR"]) / "daemon.json"
PROVIDER = Path(os.environ["HOME"]) / "provider"


def say(success=True, **data):
    print(json.dumps({"data": data, "success": success}, ensure_ascii=False))


def daemon(desk):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    RECORD.parent.mkdir(exist_ok=True)
    RECORD.write_text(json.dumps({"pid": os.getpid()}))
    (running := desk / f"daemon-{os.getpid()}").touch()
    print("ready", flush=True)
    signal.alarm(120)
    signal.sigwait([signal.SIGTERM])
    running.unlink()
    with suppress(FileNotFoundError):
        RECORD.unlink()


def curate(text):
    if not PROVIDER.exists():
        return say(False, error="No provider connected.", status="error")
    task = os.urandom(8).hex()
    say(event="thinking", taskId=task)
    if text == "ok":
        return say(event="completed", status="completed", taskId=task)
    file = TREE / f"note{len(list(TREE.iterdir()))}.md"
    file.write_text(f"## Narrative\n{text}", "utf-8")
    return say(changes={"created": [], "updated": [str(file)]}, event="completed", status="completed", taskId=task)


def search(query):
    if not INDEX.exists() or time.time() - INDEX.stat().st_mtime >= 5:
        trees = [TREE, *([Path(SOURCE.read_text())] if SOURCE.exists() else [])]
        INDEX.write_text(json.dumps({str(file): file.read_text("utf-8") for tree in trees for file in tree.iterdir()}))
    results = [
        {"path": file.name, "excerpt": text, "score": 0.7}
        | ({} if file.parent == TREE else {"origin": "shared", "originContextTreeRoot": str(file.parent)})
        for file, text in ((Path(name), text) for name, text in json.loads(INDEX.read_text()).items())
        if set(re.findall(r"\w+", query)) & set(re.findall(r"\w+", text))
    ]
    say(results=results, totalFound=len(results), status="completed")


def main(desk, *words):
    with (desk / "calls.jsonl").open("a") as log:
        print(json.dumps({"words": words, "env": dict(os.environ)}), file=log)
    if words[0] == "--version":
        return print("byterover-cli/3.14.0 linux-x64 node-v20.20.2")
    if not RECORD.exists():
        command = [sys.executable, "-IS", __file__, desk, "daemon"]
        child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)
        child.stdout.readline()
    if (fault := desk / f"fail-{words[0]}").exists():
        fault.unlink()
        return say(False, error=f"could not run {' '.join(words)}", status="error")
    match words:
        case ["providers", "connect", "openai-compatible", *_, "--format=json"]:
            PROVIDER.touch()
            say(providerId="openai-compatible")
        case ["vc", "init"]:
            TREE.mkdir(parents=True, exist_ok=True)
        case ["review", "--disable"]:
            pass
        case ["source", "add", path]:
            SOURCE.write_text(f"{path}/.brv/context-tree")
        case ["curate", "--timeout=3600", "--format=json", "--", text]:
            curate(text)
        case ["search", limit, "--format=json", "--", query] if 1 <= int(limit.removeprefix("--limit=")) <= 50:
            search(query)
        case _:
            sys.exit(f"Error: bad command: {words}")
    return None


if __name__ == "__main__":
    if sys.argv[2] == "daemon":
        daemon(Path(sys.argv[1]))
    else:
        main(Path(sys.argv[1]), *sys.argv[2:])
