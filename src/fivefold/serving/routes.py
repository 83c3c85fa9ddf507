"""What the server answers at each path."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse

from fivefold._version import __version__
from fivefold.errors import InputError
from fivefold.serving import openapi
from fivefold.serving.answers import Refusal
from fivefold.serving.log import AnswerLog
from fivefold.serving.model_file import ModelFile
from fivefold.serving.uploads import Uploads

_JSON, _HTML, _MODEL = "application/json", "text/html", "fivefold-model"
_LINGER_SECONDS = 2  # enough for a client nearby to finish sending what was refused


def app_for(file: ModelFile, log: AnswerLog | None = None) -> FastAPI:
    # One thread predicts, so warnings cannot stray, and the loop stays free to answer /health.
    worker = ThreadPoolExecutor(1, "predict")
    uploads = Uploads()
    # FastAPI's own pages about the schema load their scripts from other sites.
    app = FastAPI(version=__version__, openapi_url=None)

    def in_turn(work: Callable[..., Any], *arguments: Any) -> Awaitable[Any]:
        return asyncio.wrap_future(worker.submit(work, *arguments))

    def answered(body: bytes, media: str) -> Response:
        served = file.current()
        answerer = served.form.reply if media == _HTML else served.answerer
        answer = answerer(body, partial(log.write, served.name) if log else None)
        return Response(answer, headers={_MODEL: served.name}, media_type=media)

    @app.post("/predict", operation_id="predict", openapi_extra=openapi.PREDICT)
    async def predict(request: Request) -> Response:
        """An answer for each row, in order, and the warnings that these rows earned."""
        media = _HTML if request.headers.get("accept") == _HTML else _JSON  # as the form asks
        try:
            async with uploads.body(request) as body:
                try:
                    return await in_turn(answered, body, media)
                except InputError as error:
                    return Response(_cause(error), getattr(error, "status", 422), media_type=_JSON)
        except Refusal as refusal:
            return early_refusal(refusal, refusal.status)

    @app.get("/health", operation_id="health")
    async def health() -> dict[str, str]:
        """The model is loaded, and requests are taken."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def form() -> HTMLResponse:
        return HTMLResponse(await in_turn(lambda: file.current().form.page()))

    @app.get("/openapi.json", include_in_schema=False)
    async def schema() -> dict[str, Any]:
        served, fixed = await in_turn(file.current), app.openapi()
        info = fixed["info"] | {"title": served.answerer.title}
        return fixed | {"info": info, "components": {"schemas": served.schemas}}

    return app


def _cause(error: InputError) -> str:
    return json.dumps({"detail": str(error)})


def early_refusal(error: InputError, status: int) -> Response:
    """For a request whose body may be unread."""
    return _EarlyRefusal(_cause(error), status, {"connection": "close"}, _JSON)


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
