"""memsys' own models on loopback, so that all peers use the same: in the forms of OpenAI and of Hugging Face TEI."""

import base64
import json
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import numpy as np

from memsys.core.errors import InvalidInputError, MemsysError
from memsys.core.records import Vectors
from memsys.harness.systems.peers.errands import Errands
from memsys.models.inference import Models
from memsys.models.spec import ModelSpec

MAX_BODY_BYTES = 16 << 20

Body = dict[str, Any]


class ModelEndpoint:
    def __init__(self, models: Models, errands: Errands) -> None:
        self.models, self.errands = models, errands
        self.used: dict[str, ModelSpec] = {}
        # The other users of this machine can reach the port, but do not know the path.
        prefix = f"/{secrets.token_hex(16)}"
        self.routes: dict[tuple[str, str], Callable[[Body], object]] = {
            ("POST", f"{prefix}/v1/embeddings"): self._embeddings,
            ("POST", f"{prefix}/embed"): lambda body: [vector.tolist() for vector in self._embed(body, "inputs")],
            ("POST", f"{prefix}/rerank"): self._rerank,
            ("GET", f"{prefix}/info"): lambda _: {"model_id": self.models.config.embedder.name},
        }
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.endpoint = self
        self.url = f"http://127.0.0.1:{self._server.server_port}{prefix}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def variables(self, *, measured: bool) -> dict[str, str]:
        """For a peer's environment. To measure the dimension, the embedder is loaded now."""
        config = self.models.config
        variables = {"MEMSYS_MODELS_URL": self.url, "MEMSYS_EMBEDDER": config.embedder.name}
        if config.reranker:
            variables["MEMSYS_RERANKER"] = config.reranker.name
        if measured:
            variables["MEMSYS_EMBEDDER_DIMENSION"] = str(len(self._embed({"input": "dimension"}, "input")[0]))
        return variables

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _embed(self, body: Body, field: str) -> list[Vectors]:
        """A text past the model's length gets the mean of its windows."""
        means = [windows.mean(axis=0) for windows in self.models.embed(_texts(body, field))]
        self.used["embedder"] = self.models.config.embedder
        return [mean / np.linalg.norm(mean) for mean in means]

    def _embeddings(self, body: Body) -> Body:
        vectors = self._embed(body, "input")
        if vectors and body.get("dimensions") not in (None, len(vectors[0])):
            raise InvalidInputError(f"the embedder has {len(vectors[0])} dimensions, and cannot give another number")
        as_text = body.get("encoding_format") == "base64"
        encoded = [
            base64.b64encode(one.astype("<f4").tobytes()).decode() if as_text else one.tolist() for one in vectors
        ]
        return {
            "object": "list",
            "model": self.models.config.embedder.name,
            "data": [{"object": "embedding", "index": index, "embedding": one} for index, one in enumerate(encoded)],
            "usage": {"prompt_tokens": 0, "total_tokens": 0},
        }

    def _rerank(self, body: Body) -> list[Body]:
        if (spec := self.models.config.reranker) is None:
            raise InvalidInputError("this config has no reranker")
        if not isinstance(body.get("query"), str):
            raise InvalidInputError("query must be a string")
        pairs = [(_texts(body, "query")[0], text) for text in _texts(body, "texts")]
        logits = self.models.rerank(pairs)[:, 0] if pairs else np.zeros(0)
        self.used["reranker"] = spec
        scores = logits if body.get("raw_scores") else 1 / (1 + np.exp(-logits))
        return [{"index": int(index), "score": float(scores[index])} for index in np.argsort(-logits, kind="stable")]


def _texts(body: Body, field: str) -> list[str]:
    texts = [value] if isinstance(value := body.get(field), str) else value
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise InvalidInputError(f"{field} must be a string or a list of strings")
    return [text.encode(errors="replace").decode() for text in texts]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    endpoint: ModelEndpoint


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # the peer was stopped
            super().handle()

    def log_message(self, *_: Any) -> None:
        pass

    def do_POST(self) -> None:
        status, answer = self._answer()
        data = json.dumps(answer if status == 200 else {"error": {"message": answer}}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if status != 200:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST  # noqa: N815

    def _answer(self) -> tuple[int, object]:
        endpoint, length = self.server.endpoint, self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not length.isdecimal():
            return 411, "give a Content-Length"
        if int(length) > MAX_BODY_BYTES:
            return 413, f"the limit is {MAX_BODY_BYTES} bytes"
        data = self.rfile.read(int(length))
        if (route := endpoint.routes.get((self.command, self.path.partition("?")[0]))) is None:
            return 404, "no such route"
        try:
            if not isinstance(body := json.loads(data or b"{}"), dict):
                return 400, "the body must be a JSON object"
            return 200, endpoint.errands.ask(lambda: route(body))
        except ValueError as error:
            return 400, str(error)
        except MemsysError as error:
            return 500, str(error)
