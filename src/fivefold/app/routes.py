"""The app's URL routes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse, RedirectResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from fivefold.app.cross_site_guard import SameOriginMiddleware
from fivefold.app.jobs import Job, stop_all
from fivefold.app.runs import Run
from fivefold.app.views import Redirect, Views
from fivefold.app.workspace import UPLOAD_LIMITS, NotFoundError, Workspace
from fivefold.errors import InputError
from fivefold.serving.limits import HTTPInputError
from fivefold.serving.uploads import RequestBodyLimiter, early_error_response

_FILE_TOO_LARGE_MESSAGE = (
    f"A file can be at most {UPLOAD_LIMITS['bytes'] // 2**30} GB here. Zip it, drop in a part of "
    "it, or give it to the command line, which has no such limit."
)


def create_app(workspace: Workspace) -> FastAPI:
    views, worker, bodies = Views(workspace), ThreadPoolExecutor(1, "app"), RequestBodyLimiter()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        stop_all()

    app = FastAPI(openapi_url=None, lifespan=lifespan)
    app.add_middleware(SameOriginMiddleware)

    def run_on_worker(work: Callable[..., Any], *arguments: Any) -> Awaitable[Any]:
        return asyncio.wrap_future(worker.submit(work, *arguments))

    async def page(view: Callable[..., str], *arguments: Any) -> Response:
        found = await run_on_worker(view, *arguments)
        return RedirectResponse(found, 303) if isinstance(found, Redirect) else HTMLResponse(found)

    async def fields(request: Request) -> dict[str, Any]:
        async with bodies.read_body(request) as body:
            pairs = parse_qsl(body.decode(errors="replace"))
        series = [value for name, value in pairs if name == "series"]
        return dict[str, Any](pairs) | ({"series": series} if series else {})

    @app.exception_handler(InputError)
    @app.exception_handler(OSError)
    @app.exception_handler(HTTPException)
    @app.exception_handler(RequestValidationError)
    async def refused(request: Request, error: Exception) -> Response:
        if isinstance(error, OSError):
            error = HTTPInputError(507, f"The app's folder cannot be used: {error.strerror}.")
        if not isinstance(error, InputError):
            error = NotFoundError("There is no such page.")
        status = 404 if isinstance(error, NotFoundError) else getattr(error, "status", 422)
        if "text/html" not in request.headers.get("accept", "") or request.url.path.endswith(
            "/predict"
        ):
            return early_error_response(error, status)
        return HTMLResponse(views.render_page("trouble.html", error=str(error)), status)

    @app.get("/")
    async def home() -> Response:
        found = await page(views.home_page)
        worker.submit(import_module, "fivefold.app.questions")  # while the user picks a file
        return found

    @app.post("/example")
    async def example() -> Response:
        return await page(views.upload_example_table)

    @app.post("/uploads")
    async def new_upload() -> dict[str, int]:
        return {"upload": (await run_on_worker(workspace.new_upload)).number}

    @app.put("/uploads/{number}")
    async def add_file(number: int, name: str, request: Request) -> None:
        if (room := UPLOAD_LIMITS["bytes"]) < int(request.headers.get("content-length", 0)):
            raise HTTPInputError(413, _FILE_TOO_LARGE_MESSAGE)
        try:
            with workspace.upload_by_number(number).open_new_file(name) as file:
                async for piece in request.stream():
                    if (room := room - len(piece)) < 0:
                        raise HTTPInputError(413, _FILE_TOO_LARGE_MESSAGE)
                    file.write(piece)
        except ClientDisconnect:
            raise HTTPInputError(400, "The file was cut short.") from None

    @app.get("/tables/{number}")
    async def tables(number: int) -> Response:
        return await page(views.table_preview_page, number)

    @app.post("/tables/{number}")
    async def set_reading(number: int, request: Request) -> Response:
        return await page(views.save_reading_options, number, await fields(request))

    @app.post("/tables/{number}/delete")
    async def delete_tables(number: int) -> Response:
        return await page(views.delete_upload_and_its_runs, number)

    @app.get("/tables/{number}/ask")
    async def ask(number: int) -> Response:
        return await page(views.question_page, number)

    @app.post("/tables/{number}/ask")
    async def start(number: int, request: Request) -> Response:
        return await page(views.start_run, number, await fields(request))

    @app.post("/tables/{number}/command")
    async def command(number: int, request: Request) -> Response:
        return PlainTextResponse(
            await run_on_worker(views.command_for_form, number, await fields(request))
        )

    @app.get("/compare")
    async def compare(run: Annotated[list[int] | None, Query()] = None) -> Response:
        return await page(views.comparison_page, run or [])

    @app.get("/runs/{number}/")
    async def report(number: int) -> Response:
        return await page(views.run_page, number)

    @app.get("/runs/{number}/status")
    async def status(number: int) -> Response:
        return await page(views.search_progress_html, number)

    @app.post("/runs/{number}/stop")
    async def stop(number: int) -> Response:
        return await page(views.stop_run, number)

    @app.post("/runs/{number}/delete")
    async def delete_run(number: int) -> Response:
        return await page(views.delete_run, number)

    @app.get("/runs/{number}/try")
    async def try_a_row(number: int) -> Response:
        return await page(views.run_page, number, "try")

    @app.post("/runs/{number}/predict")
    async def reply(number: int, request: Request) -> Response:
        async with bodies.read_body(request) as body:
            return await page(lambda: views.served_model(number).form.html_reply(body))

    @app.get("/runs/{number}/new")
    async def new_rows(number: int) -> Response:
        return await page(views.run_page, number, "new")

    @app.post("/runs/{number}/new")
    async def predict(number: int, request: Request) -> Response:
        return await page(views.start_prediction_job, number, await fields(request))

    @app.get("/runs/{number}/predicting")
    async def predicting(number: int) -> Response:
        return await page(views.prediction_status, number)

    @app.get("/runs/{number}/predictions/{batch}/{name}")
    async def predictions(number: int, batch: int, name: str) -> Response:
        return _job_output_response(Run.by_number(workspace, number).prediction_job(batch), name)

    @app.get("/runs/{number}/{name}")
    async def made(number: int, name: str) -> Response:
        return _job_output_response(Run.by_number(workspace, number), name)

    return app


def _job_output_response(job: Job, name: str) -> Response:
    """Returns one of the job's output files. Uploaded files are never served, so that an upload
    cannot run as one of the app's pages."""
    if name not in job.record.get("makes", ()) or not (path := job.path / name).is_file():
        raise NotFoundError("There is no such file.")
    return FileResponse(path, filename=None if Path(name).suffix == ".html" else name)
