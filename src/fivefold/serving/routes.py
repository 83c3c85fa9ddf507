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
from fivefold.serving.limits import HTTPInputError
from fivefold.serving.log import PredictionLog
from fivefold.serving.model_file import ModelFileWatcher
from fivefold.serving.uploads import RequestBodyLimiter, early_error_response, error_json

_JSON_MEDIA_TYPE = "application/json"
_HTML_MEDIA_TYPE = "text/html"
_MODEL_ID_HEADER = "fivefold-model"


def create_app(file: ModelFileWatcher, log: PredictionLog | None = None) -> FastAPI:
    # A single thread predicts, so a warning cannot reach the wrong request, and the event loop
    # stays free to answer /health.
    worker = ThreadPoolExecutor(1, "predict")
    uploads = RequestBodyLimiter()
    # FastAPI's own pages about the schema load their scripts from other sites.
    app = FastAPI(version=__version__, openapi_url=None)

    def in_turn(work: Callable[..., Any], *arguments: Any) -> Awaitable[Any]:
        return asyncio.wrap_future(worker.submit(work, *arguments))

    def answered(body: bytes, media: str) -> Response:
        served = file.current_model()
        answerer = served.form.html_reply if media == _HTML_MEDIA_TYPE else served.answerer
        answer = answerer(body, partial(log.write, served.short_file_hash) if log else None)
        return Response(
            answer, headers={_MODEL_ID_HEADER: served.short_file_hash}, media_type=media
        )

    @app.post("/predict", operation_id="predict", openapi_extra=openapi.PREDICT_ROUTE_SPEC)
    async def predict(request: Request) -> Response:
        """Returns a prediction for each row, in order, and any warnings about those rows."""
        # The web form asks for HTML.
        media = (
            _HTML_MEDIA_TYPE
            if request.headers.get("accept") == _HTML_MEDIA_TYPE
            else _JSON_MEDIA_TYPE
        )
        try:
            async with uploads.read_body(request) as body:
                try:
                    return await in_turn(answered, body, media)
                except InputError as error:
                    return Response(
                        error_json(error),
                        getattr(error, "status", 422),
                        media_type=_JSON_MEDIA_TYPE,
                    )
        except HTTPInputError as refusal:
            return early_error_response(refusal, refusal.status)

    @app.get("/health", operation_id="health")
    async def health() -> dict[str, str]:
        """Confirms that the model is loaded and the server accepts requests."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def form() -> HTMLResponse:
        return HTMLResponse(await in_turn(lambda: file.current_model().form.html_page()))

    @app.get("/openapi.json", include_in_schema=False)
    async def schema() -> dict[str, Any]:
        served, fixed = await in_turn(file.current_model), app.openapi()
        info = fixed["info"] | {"title": served.answerer.title}
        return fixed | {"info": info, "components": {"schemas": served.openapi_schemas}}

    return app
