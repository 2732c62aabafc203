"""A real PostgreSQL server for the tests, in a temporary folder and on its own socket."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

HOW_TO_INSTALL = (
    "PostgreSQL tests skipped: put the programs of PostgreSQL with pgvector on PATH or in MEMSYS_TEST_PG_BIN "
    "(micromamba create -p DIR -c conda-forge postgresql pgvector)"
)


def programs():
    initdb = shutil.which("initdb", path=os.environ.get("MEMSYS_TEST_PG_BIN"))
    if initdb is None:
        return None
    folder = Path(initdb).resolve().parent
    return folder if any((folder.parent / "share").rglob("vector.control")) else None


class Server:
    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        # The server refuses to run as root.
        self._account = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self._account:
            shutil.chown(folder, "nobody")
        self._run("initdb", "--auth=trust", "--username=admin", "--encoding=UTF8", "--no-locale", "--no-sync")
        self.start()
        with psycopg.connect(self.url("admin"), autocommit=True) as admin:
            admin.execute("CREATE EXTENSION vector; CREATE ROLE app LOGIN; GRANT CREATE ON DATABASE postgres TO app")

    def url(self, user="app"):
        return f"postgresql://{user}@/postgres?host={self._folder}"

    def start(self):
        options = f"-c listen_addresses= -c unix_socket_directories={self._folder} -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log", self._folder / "log", "--options", options)

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata", self._folder / "data", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=self._folder, **self._account)


@contextmanager
def running(programs):
    with tempfile.TemporaryDirectory(prefix="memsys-pg-") as folder:
        server = Server(programs, Path(folder))
        try:
            yield server
        finally:
            server.stop()
