"""Real servers on loopback, in a thread or in a process of their own."""

import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import pytest
import urllib3

from memsys import Config
from memsys.serve.http.app import create_app, listen, server_for
from memsys.serve.http.service import Service
from memsys.serve.tokens import TokenFile


class Client:
    def __init__(self, url, token=None):
        self.url, self.token = url, token

    def send(self, path, body=None, *, method=None, headers=None, **options):
        headers = ({"Authorization": f"Bearer {self.token}"} if self.token else {}) | (headers or {})
        method = method or ("GET" if body is None and "raw" not in options else "POST")
        with urllib3.PoolManager(retries=False) as pool:
            return pool.request(method, self.url + path, body=options.get("raw"), json=body, headers=headers)

    def __call__(self, route, **body):
        response = self.send(f"/v1/{route}", body)
        assert response.status < 300, response.data
        return response.json() if response.data else None


@pytest.fixture
def connect():
    return Client


@pytest.fixture
def tokens(tmp_path):
    return TokenFile(tmp_path / "memory.db.tokens")


@contextmanager
def serving(location, tokens, *, config="fast", rate=6000, public=None):
    with ExitStack() as stack:
        service = stack.enter_context(closing(Service(location, Config.load(config), TokenFile(tokens.path))))
        listener = stack.enter_context(listen("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = server_for(create_app(service, rate, public))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)

        def client(role="person", user="ana", org="acme"):
            return Client(url, tokens.create(role, (org, user) if role in ("person", "agent") else None)[1])

        yield SimpleNamespace(url=url, service=service, memory=service.memory, client=client, nobody=Client(url))


@pytest.fixture
def start(tmp_path, tokens):
    with ExitStack() as stack:

        def started(location=str(tmp_path / "memory.db"), **options):
            return stack.enter_context(serving(location, tokens, **options))

        yield started


@pytest.fixture
def site(start):
    return start()


@pytest.fixture
def ana(site):
    return site.client()


@pytest.fixture
def spawn():
    processes = []

    def spawned(*arguments):
        command = [sys.executable, "-m", "memsys", "serve", "--port", "0", "--config", "fast", *arguments]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        processes.append(process)
        process.url = (process.stdout.readline() or pytest.fail(process.stderr.read())).split()[-1]
        return process

    yield spawned
    for process in processes:
        process.kill()
        process.communicate()
