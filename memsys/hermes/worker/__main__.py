"""The process that the plug-in starts. It serves requests until its input ends, finishes its writes, and exits."""

import json
import os
import signal
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from memsys.hermes.plugin.failures import note_failure
from memsys.hermes.plugin.link import PROTOCOL

_OUTDATED = "the plug-in does not match this memsys; run `memsys hermes install`, and restart Hermes"


def serve(home: Path, requests: BinaryIO, answers: BinaryIO) -> None:
    from memsys.hermes.worker.service import Request, Worker

    worker, writing = Worker(home), threading.Lock()

    def answer(id: int, **fields: Any) -> None:
        with writing, suppress(OSError):  # Hermes may be gone
            answers.write(json.dumps({"id": id, **fields}).encode() + b"\n")
            answers.flush()

    def stop() -> None:
        worker.finish()
        os._exit(0)  # a plain exit would wait for models that nobody needs now

    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop).start())
    for line in requests:
        if not line.endswith(b"\n"):  # Hermes died while writing it
            break
        fields = json.loads(line)
        try:
            if fields["protocol"] != PROTOCOL:
                raise ValueError
            request = Request.model_validate(fields)
        except ValueError:
            note_failure(home, "worker", _OUTDATED)
            answer(fields["id"], error=_OUTDATED)
        else:
            worker.submit(request, partial(answer, fields["id"]))
    stop()


def main() -> None:
    # A service manager signals every process at once, and turns may be waiting in the pipe.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not mix with the answers
    try:
        serve(Path(sys.argv[1]), sys.stdin.buffer, answers)
    except Exception as error:
        note_failure(Path(sys.argv[1]), "worker", type(error).__name__)
        os._exit(1)


if __name__ == "__main__":
    main()
