"""Hindsight's embedded PostgreSQL, in a temporary folder, for no longer than the adapter lives.

Hindsight could start it too, but not as root, and as a daemon that outlives a crash, with its data in the user's home.
"""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from adapter import ChildServer, free_port

# PostgreSQL refuses to run as root.
ACCOUNT = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
URL_FILE = Path("database-url")


@contextmanager
def running_database() -> Iterator[str]:
    """Gives its URL."""
    URL_FILE.touch(0o600)
    # Root's own folders may be closed to that account.
    parent = "/tmp" if ACCOUNT else None
    with tempfile.TemporaryDirectory(prefix="memsys-hindsight-", dir=parent, ignore_cleanup_errors=True) as home:
        keeper = ChildServer([sys.executable, __file__, home])
        try:
            keeper.wait_until(URL_FILE.read_text)
            yield URL_FILE.read_text()
        finally:
            keeper.stop()


def _keep(home: Path) -> None:
    """Run the daemon until SIGTERM, which comes even if the adapter is killed."""
    ended = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ended.set())
    port, password = free_port(), secrets.token_hex()
    try:
        shutil.copy(str(files("pg0") / "bin" / "pg0"), home)
        (home / "pg0").chmod(0o755)
        if ACCOUNT:
            os.chown(home, ACCOUNT.pw_uid, ACCOUNT.pw_gid)
        if status := _pg0(home, "start", f"-p{port}", f"-P{password}", "-cunix_socket_directories="):
            sys.exit(f"PostgreSQL did not start: pg0 ended with status {status}")
        URL_FILE.write_text(f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres")
        ended.wait()
    finally:
        _pg0(home, "stop")
        # On a slow disk this takes longer than a child server is given to end.
        subprocess.call(["rm", "-rf", home], start_new_session=True)


def _pg0(home: Path, *arguments: str) -> int:
    return subprocess.call(
        [home / "pg0", *arguments],
        cwd=home,
        env={"HOME": str(home), "PATH": os.defpath},
        stdout=subprocess.DEVNULL,  # it prints the password
        user=ACCOUNT.pw_uid if ACCOUNT else None,
        group=ACCOUNT.pw_gid if ACCOUNT else None,
        extra_groups=[] if ACCOUNT else None,
        start_new_session=True,  # a start that is cut short would leave a server which `stop` cannot find
    )


if __name__ == "__main__":
    _keep(Path(sys.argv[1]))
