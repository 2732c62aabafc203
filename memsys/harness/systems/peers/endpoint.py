"""memsys' own models on loopback, so that all peers use the same: in the forms of OpenAI and of Hugging Face TEI."""

import asyncio
import base64
import secrets
import socket
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from memsys.core.errors import InvalidInputError, MemsysError
from memsys.core.records import Vectors
from memsys.harness.systems.peers.work_queue import WorkQueue
from memsys.models.inference import Models
from memsys.models.spec import ModelSpec

MAX_BODY_BYTES = 16 << 20

Body = dict[str, Any]


class ModelEndpoint:
    def __init__(self, models: Models) -> None:
        self.models, self.work = models, WorkQueue()
        self.used: dict[str, ModelSpec] = {}
        # The other users of this machine can reach the port, but do not know the path.
        prefix = f"/{secrets.token_hex(16)}"
        no_telemetry: Any = dict.fromkeys(["tracing", "metrics", "logs", "auto_configure"], False)
        app = FastAPI(openapi_url=None, telemetry=no_telemetry)
        app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
        app.get(f"{prefix}/info")(lambda: {"model_id": self.models.config.embedder.name})
        for path, route in {"v1/embeddings": self._embeddings, "embed": self._vectors, "rerank": self._rerank}.items():
            app.add_route(f"{prefix}/{path}", partial(self._answer, route), ["POST"])
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a reply waits 40 ms for an acknowledgement
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}{prefix}"
        # A client's POST is lost if the server closes an idle connection as it is sent.
        config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", timeout_keep_alive=86_400)
        self._server = uvicorn.Server(config)
        threading.Thread(target=self._server.run, args=([listener],), daemon=True).start()

    def variables(self, *, needs_dimension: bool) -> dict[str, str]:
        """For a peer's environment. To measure the dimension, the embedder is loaded now."""
        config = self.models.config
        variables = {"MEMSYS_MODELS_URL": self.url, "MEMSYS_EMBEDDER": config.embedder.name}
        if config.reranker:
            variables["MEMSYS_RERANKER"] = config.reranker.name
        if needs_dimension:
            variables["MEMSYS_EMBEDDER_DIMENSION"] = str(len(self._embed({"input": "dimension"}, "input")[0]))
        return variables

    def close(self) -> None:
        self._server.should_exit = True

    async def _answer(self, route: Callable[[Body], object], request: Request) -> JSONResponse:
        """FastAPI's own parsing would refuse JSON that is sent as text/plain, as JavaScript's fetch does by default."""
        try:
            if not isinstance(body := await request.json(), dict):
                raise InvalidInputError("the body must be a JSON object")
            return JSONResponse(await asyncio.wrap_future(self.work.submit(lambda: route(body))))
        except (ValueError, MemsysError) as error:
            return JSONResponse({"error": {"message": str(error)}}, 400 if isinstance(error, ValueError) else 500)

    def _vectors(self, body: Body) -> list[Any]:
        return [vector.tolist() for vector in self._embed(body, "inputs")]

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
