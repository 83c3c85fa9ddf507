"""What the server answers at each path."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse

from fivefold._version import __version__
from fivefold.errors import InputError
from fivefold.kernels.nodes import few_rows
from fivefold.model.model import Model
from fivefold.model.signature import tried
from fivefold.serving import openapi
from fivefold.serving.answers import Answerer, Refusal
from fivefold.serving.form import form_page, subject
from fivefold.serving.uploads import Uploads

_JSON = "application/json"
_LINGER_SECONDS = 2  # enough for a client nearby to finish sending what was refused


def app_for(model: Model, related: Any = None, at: Any = None) -> FastAPI:
    answerer = Answerer(model, related, at)
    inputs, page = answerer.inputs, form_page(model, answerer.inputs)
    (sample,) = tried(model, answerer.answers, inputs)
    tried(model, lambda row: answerer.answers(row * (few_rows() + 1)), inputs)  # loads the kernels
    # One thread predicts, so warnings cannot stray, and the loop stays free to answer /health.
    worker = ThreadPoolExecutor(1, "predict")
    uploads = Uploads()
    # FastAPI's own pages about the schema load their scripts from other sites.
    app = FastAPI(title=subject(model), version=__version__, docs_url=None, redoc_url=None)

    @app.post("/predict", operation_id="predict", openapi_extra=openapi.PREDICT)
    async def predict(request: Request) -> Response:
        """An answer for each row, in order, and the warnings that these rows earned."""
        try:
            async with uploads.body(request) as body:
                try:
                    answer = await asyncio.wrap_future(worker.submit(answerer, body))
                except InputError as error:
                    return Response(_cause(error), getattr(error, "status", 422), media_type=_JSON)
        except Refusal as refusal:
            return _EarlyRefusal(_cause(refusal), refusal.status, {"connection": "close"}, _JSON)
        return Response(answer, media_type=_JSON)

    @app.get("/health", operation_id="health")
    async def health() -> dict[str, str]:
        """The model is loaded, and requests are taken."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def form() -> HTMLResponse:
        return HTMLResponse(page)

    app.openapi()["components"] = {"schemas": openapi.schemas(inputs, sample)}
    return app


def _cause(error: InputError) -> str:
    return json.dumps({"detail": str(error)})


class _EarlyRefusal(Response):
    """Sent at once. The rest of the body is then read and dropped for a moment, since a client
    that is cut off while it sends sees a broken pipe in place of the cause."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        start = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start"} | start)
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})
