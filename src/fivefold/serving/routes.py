"""The server's HTTP routes."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse

from fivefold._version import __version__
from fivefold.errors import InputError
from fivefold.serving import openapi
from fivefold.serving.limits import Refusal
from fivefold.serving.log import AnswerLog
from fivefold.serving.model_file import ModelFile
from fivefold.serving.uploads import Uploads, cause_of, early_refusal

_JSON, _HTML, _MODEL = "application/json", "text/html", "fivefold-model"


def app_for(file: ModelFile, log: AnswerLog | None = None) -> FastAPI:
    # A single thread predicts, so a warning cannot reach the wrong request, and the event loop
    # stays free to answer /health.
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
        """Returns a prediction for each row, in order, and any warnings about those rows."""
        # The web form asks for HTML.
        media = _HTML if request.headers.get("accept") == _HTML else _JSON
        try:
            async with uploads.body(request) as body:
                try:
                    return await in_turn(answered, body, media)
                except InputError as error:
                    return Response(
                        cause_of(error), getattr(error, "status", 422), media_type=_JSON
                    )
        except Refusal as refusal:
            return early_refusal(refusal, refusal.status)

    @app.get("/health", operation_id="health")
    async def health() -> dict[str, str]:
        """Confirms that the model is loaded and the server accepts requests."""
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
