"""`fivefold serve` as a process on loopback, and its form in a real browser."""

import json
import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from threading import Event, Timer

import polars as pl
import pytest
from axe_playwright_python.sync_playwright import Axe
from fastapi.openapi.models import OpenAPI
from frames import mixed
from playwright.sync_api import expect, sync_playwright
from report import awkward
from report.awkward import JAPANESE, LONG, MATHS, SCRIPT
from shop import stores
from shops import buyers, shop

import fivefold as ff
from fivefold.report.style import format_percent
from fivefold.serving.limits import REQUEST_SIZE_LIMITS

CHROMIUM = shutil.which("chromium")
COMMAND = [sys.executable, "-m", "fivefold"]
QUOTED = '"></select><img src=x onerror=alert(1)>  \r\n&amp;'
TABLE = awkward.table("binary").with_columns(
    pl.col(JAPANESE).replace("東京", QUOTED), _sales=pl.col(MATHS) ** 2, __proto__=pl.col(LONG) ** 2
)
ROWS = TABLE.drop("y").with_columns(pl.col("day").cast(pl.String)).head(20).to_dicts()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "model.ff"
    ff.fit(TABLE, "y", families="linear", trials=1, threads=1).save(path)
    return path


@contextmanager
def serving(path, *flags, command=COMMAND):
    command = [*command, "serve", path, "--port", "0", *flags]
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True) as process:
        try:
            found = re.search(r"http://127\.0\.0\.1:(\d+)$", process.stdout.readline())
            yield process, int(found[1])
        finally:
            process.terminate()
        assert process.communicate(timeout=30)[1] == ""


@pytest.fixture(scope="module")
def port(path):
    with serving(path) as (_, port):
        yield port


def ask(port, body=None, path="/predict", **headers):
    body = json.dumps({"rows": body}) if isinstance(body, list) else body
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, json.load(response)


def test_the_answers_are_what_predict_writes(path, port):
    TABLE.head(len(ROWS)).write_parquet(table := path.with_name("rows.parquet"))
    written = subprocess.run([*COMMAND, "predict", path, table], capture_output=True, check=True)
    rows = [pytest.approx(row) for row in pl.read_csv(written.stdout).to_dicts()]
    assert ask(port, ROWS) == (200, {"rows": rows, "warnings": []})


def test_the_schema_is_made_from_the_columns(port):
    document = ask(port, path="/openapi.json")[1]
    OpenAPI.model_validate(document)
    schemas = document["components"]["schemas"]
    assert set(re.findall(r'schemas/(\w+)"', json.dumps(document))) == set(schemas)
    assert schemas["Row"]["required"] == list(schemas["Row"]["properties"]) == list(ROWS[0])
    assert set(schemas["Row"]["properties"][JAPANESE]["examples"]) == {SCRIPT, MATHS, QUOTED}
    assert schemas["Answer"]["required"] == list(ask(port, ROWS)[1]["rows"][0])


def test_each_of_many_clients_gets_its_own_answer_warning_or_error(port):
    bodies = [ROWS[:1], [ROWS[1] | {JAPANESE: "new"}], [ROWS[2] | {"day": "soon"}], "{", [{}]]
    alone = [ask(port, body) for body in bodies]
    assert [status for status, _ in alone] == [200, 200, 200, 400, 422]
    clean, unseen, unread = (reply["warnings"] for _, reply in alone[:3])
    assert clean == [] and JAPANESE in unseen[0] and "'day'" in unread[0]
    with ThreadPoolExecutor(16) as clients:
        assert list(clients.map(lambda body: ask(port, body), bodies * 30)) == alone * 30


def test_a_large_request_is_refused_however_it_is_sent(port):
    large = b" " * (2 * REQUEST_SIZE_LIMITS["bytes"])
    for status, reply in (
        ask(port, large, Connection="close"),
        ask(port, iter([large])),  # in chunks, with no length
        ask(port, b"", **{"Content-Length": str(10**12)}),
    ):
        assert status == 413 and "limit" in reply["detail"]


def test_it_outlives_clients_that_stall_or_leave(port):
    with socket.create_connection(("127.0.0.1", port)) as stalled:
        stalled.sendall(b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        assert ask(port, ROWS)[0] == 200
    assert ask(port, path="/health") == (200, {"status": "ok"})


def with_limits(**limits):
    settings = "; ".join(f"uploads._{name.upper()} = {value}" for name, value in limits.items())
    code = f"from fivefold import cli; from fivefold.serving import uploads; {settings}; cli.main()"
    return [sys.executable, "-c", code]


def stalled_upload(port, size):
    """All but its last byte is sent, as far as the server takes it. Gives the status."""
    with socket.create_connection(("127.0.0.1", port), timeout=30) as client:
        head = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size}\r\n\r\n"
        client.sendall(head.encode())
        client.sendall(bytes(size - 1))
        return int(client.makefile("rb").read().split()[1])  # to the end, so it was closed


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def test_thirty_stalled_uploads_hold_little_memory_and_keep_no_one_out(path):
    command = with_limits(max_idle_seconds=3, max_queue_seconds=2)
    with serving(path, command=command) as (process, port), ThreadPoolExecutor(30) as clients:
        assert ask(port, ROWS)[0] == 200
        before = peak_megabytes(process)
        statuses = clients.map(stalled_upload, [port] * 30, [REQUEST_SIZE_LIMITS["bytes"]] * 30)
        assert ask(port, ROWS)[0] == 200
        assert set(statuses) == {408, 503}
        # The bodies come to 480 MB. Four are read, which is 64, and the start of each other one.
        assert peak_megabytes(process) - before < 110
        large = json.dumps({"rows": ROWS}) + " " * 2**20
        assert {status for status, _ in clients.map(ask, [port] * 12, [large] * 12)} == {200}


def test_requests_are_capped_and_slow_headers_are_cut_off(path):
    def answers_until_closed(start):
        with socket.create_connection(("127.0.0.1", port), timeout=30) as client:
            client.sendall(start)
            return client.makefile("rb").read().count(b"200 OK")

    whole = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    command = with_limits(max_idle_seconds=1.5, max_concurrent_requests=2)
    with serving(path, command=command) as (_, port), ThreadPoolExecutor(6) as clients:
        assert ask(port, ROWS)[0] == 200
        answers = clients.map(answers_until_closed, [b"", whole[:-2], whole + whole[:-2]])
        assert sorted(clients.map(stalled_upload, [port] * 3, [9] * 3)) == [408, 408, 503]
        assert list(answers) == [0, 0, 1]
        assert ask(port, ROWS)[0] == 200


def test_on_loopback_it_answers_only_to_loopbacks_names_and_those_given(path):
    def statuses(name):
        for page in ("/", "/openapi.json", "/health"):
            with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
                connection.request("GET", page, headers={"Host": name})
                yield connection.getresponse().status

    with serving(path, "--allow-host", "proxy.test") as (_, port):
        for name in ("LocalHost", f"localhost:{port}", "127.0.0.1:9", "[::1]:80", "proxy.test"):
            assert set(statuses(name)) == {200}
        for name in ("other.test", "localhost.other.test", "127.0.0.1.other.test", "xlocalhost"):
            assert set(statuses(name)) == {400}


def test_a_port_in_use_is_named(path, port):
    command = [*COMMAND, "serve", path, "--port", str(port)]
    second = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert second.returncode == 2 and "already in use" in second.stderr


def test_ctrl_c_stops_it_quietly(path):
    with serving(path) as (process, port):
        assert ask(port, ROWS)[0] == 200
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 128 + signal.SIGINT


@pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
def test_the_form_predicts_fits_a_phone_and_keeps_names_as_text(port):
    row = ROWS[0] | {JAPANESE: QUOTED, LONG: None}
    home, events, requests = f"http://127.0.0.1:{port}/", [], set()
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=flags).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: events.append(happened))
        page.on("request", lambda request: requests.add(request.url))
        page.goto(home)
        assert sorted(page.locator("label").all_inner_texts()) == sorted(row)
        page.get_by_label(JAPANESE).select_option(index=1)
        for name in row.keys() - {JAPANESE, LONG}:
            page.get_by_label(name, exact=True).fill(str(row[name]))
        page.get_by_role("button", name="Predict").click()
        (answer,) = ask(port, [row])[1]["rows"]
        expect(page.locator(".answer b")).to_have_text(label := answer["prediction"])
        expect(page.locator(".answer td.n").first).to_have_text(
            format_percent(answer[f"p_{label}"])
        )

        (field := page.get_by_label(SCRIPT)).fill("<b>many</b>")
        expect(page.locator("#state")).to_contain_text("Out of date")
        held = []
        page.route("**/predict", lambda route: held.append(route))
        page.keyboard.press("Enter")
        expect(page.locator("#result")).to_have_attribute("aria-busy", "true")
        while not held:
            page.wait_for_timeout(20)
        held[0].continue_()
        expect(page.locator(".warning")).to_contain_text(SCRIPT)
        expect(field).to_have_accessible_description(re.compile("“<b>many</b>” cannot be read"))
        assert page.locator(".answer").count() == 0
        assert not Axe().run(page).response["violations"]
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert (events, requests) == ([], {home, f"{home}predict"})


def test_a_model_of_related_tables_is_served_with_them(tmp_path):
    customers, tables = shop()
    for name, table in tables.items():
        table.write_parquet(tmp_path / f"{name}.parquet")
    (model := buyers(customers, tables)).save(path := tmp_path / "model.ff")
    rows = customers[:3].with_columns(pl.col("signed_up").cast(str))
    expected = model.predict_proba(rows, related=tables, at="2024-07-01")[:, 1]
    with serving(path, "--related", tmp_path, "--at", "2024-07-01") as (_, port):
        status, reply = ask(port, rows.to_dicts())
    assert status == 200 and [row["p_True"] for row in reply["rows"]] == pytest.approx(expected)


@pytest.fixture(scope="module")
def two_models(tmp_path_factory):
    """Their files' bytes, by the answer that each gives for every row."""
    path, contents = tmp_path_factory.mktemp("two") / "model.ff", {}
    for level in (100, 200):
        table = mixed("regression").with_columns(y=pl.col("y") / 100 + level).select("a", "y")
        ff.fit(table, "y", families="linear", trials=1, threads=1).save(path)
        contents[level] = path.read_bytes()
    return contents


def replace(path, content):
    path.with_suffix(".new").write_bytes(content)
    path.with_suffix(".new").replace(path)


def levels(port, count=20):
    status, reply = ask(port, [{"a": n / count} for n in range(count)])
    assert status == 200
    return {round(row["prediction"]) for row in reply["rows"]}


def test_a_model_is_replaced_fifty_times_under_load(two_models, tmp_path):
    path, log, done = tmp_path / "model.ff", tmp_path / "log.jsonl", Event()
    replace(path, two_models[100])

    def client(port):
        return [levels(port) for _ in iter(done.is_set, True)]

    with serving(path, "--log", log) as (_, port), ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(client, port) for _ in range(4)]
        try:
            for level in [200, 100] * 25:
                replace(path, two_models[level])
                assert levels(port) == {level}
        finally:
            done.set()
        answers = [one for own in clients for one in own.result()]
    assert {tuple(one) for one in answers} == {(100,), (200,)}
    logged = pl.read_ndjson(log)
    assert len(logged) == 20 * (len(answers) + 50)
    names = {(sha256(content).hexdigest()[:12], level) for level, content in two_models.items()}
    assert {*logged.select("fivefold_model", pl.col("prediction").round()).rows()} == names


def test_a_full_disk_stops_the_log_and_no_answer(two_models, tmp_path):
    replace(path := tmp_path / "model.ff", two_models[100])
    with serving(path, "--log", log := tmp_path / "log.jsonl") as (process, port):
        _, most = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (10_000, most))
        assert [levels(port) for _ in range(10)] == [{100}] * 10
        assert "not logged" in process.stderr.readline()
        assert len(pl.read_ndjson(log)) == 40
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (most, most))
        assert levels(port) == {100} and len(pl.read_ndjson(log)) == 60


def test_after_a_kill_every_answered_request_is_in_the_log(two_models, tmp_path):
    replace(path := tmp_path / "model.ff", two_models[100])
    log, answered = tmp_path / "log.jsonl", 0
    for delay in (0.2, 0.3, 0.4):
        with serving(path, "--log", log) as (process, port), suppress(OSError, HTTPException):
            levels(port, 1)
            Timer(delay, process.kill).start()
            while levels(port, 2000):
                answered += 2000
        assert len(ff.read_table(log)) > answered
    assert answered


def test_a_forecaster_is_served_and_logged(tmp_path):
    (forecaster, _, later), path = stores(), tmp_path / "sales.ff"
    forecaster.save(path)
    with serving(path, "--log", tmp_path / "log.jsonl") as (_, port):
        status, reply = ask(port, later.to_dict("records"))
        OpenAPI.model_validate(ask(port, path="/openapi.json")[1])
    expected = forecaster.predict(later)["prediction"].to_list()
    assert (status, [row["prediction"] for row in reply["rows"]]) == (200, expected)
    assert ff.read_table(tmp_path / "log.jsonl")["prediction"].to_list() == pytest.approx(expected)
