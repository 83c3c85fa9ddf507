"""`fivefold app` as a process on loopback, in a real browser, as wide as a desktop or a phone."""

import http.client
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright
from report.awkward import SCRIPT
from shops import shop

import fivefold as ff

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
PATIENCE = 120_000  # milliseconds: the first fit on a machine compiles its kernels
PENGUINS = pl.read_csv(ff.example_table(), null_values="NA")


@contextmanager
def running(folder):
    command = [sys.executable, "-m", "fivefold", "app", folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1], process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


class User:
    """Who has only a keyboard, and checks that each screen fits and is accessible."""

    def __init__(self, page, home, folder, process):
        self.page, self.home, self.folder, self.process = page, home, folder, process

    def reach(self, target):
        target.wait_for(state="attached")
        self.page.wait_for_load_state()
        for _ in range(200):
            if target.evaluate("one => one === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"The keyboard does not reach {target}")

    def press(self, name, role="button", key="Enter"):
        self.reach(self.page.get_by_role(role, name=name).first)
        self.page.keyboard.press(key)

    def type(self, label, text):
        self.reach(self.page.get_by_label(label, exact=True))
        self.page.keyboard.press("Control+A")
        self.page.keyboard.type(text)

    def give(self, **tables):
        with self.page.expect_file_chooser() as chooser:
            self.reach(self.page.get_by_label("Choose files"))
            self.page.keyboard.press("Space")
        each = ((name, table.write_csv().encode()) for name, table in tables.items())
        chooser.value.set_files(
            [{"name": f"{n}.csv", "mimeType": "text/csv", "buffer": b} for n, b in each]
        )

    def sees(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        found = Axe().run(self.page).response["violations"]
        assert [one["id"] for one in found if one["impact"] in ("serious", "critical")] == []

    def searches(self, seconds="5 s"):
        self.sees("What do you want to know?")
        self.type("Search for up to", seconds)
        self.press("Find a model")

    def downloads(self, name):
        with self.page.expect_download() as download:
            self.press(name, "link")
        return download.value.path()


@pytest.fixture(params=[1280, 390])
def user(browser, tmp_path, request):
    with running(tmp_path / "app") as (home, process), browser.new_context() as context:
        page, faults, hosts = context.new_page(), [], set()
        page.set_default_timeout(PATIENCE)
        page.set_viewport_size({"width": request.param, "height": 800})
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "dialog",
            lambda asked: asked.accept() if asked.type == "confirm" else faults.append(asked),
        )
        page.on("request", lambda sent: hosts.add(sent.url.split("/")[2]))
        page.goto(home)
        yield User(page, home, tmp_path / "app", process)
    assert (faults, hosts) == ([], {home.split("/")[2]})


def test_from_the_example_to_predictions_and_the_same_by_the_commands_shown(user):
    page = user.page
    user.sees("From a table to a model")
    user.press("Try an example")
    user.sees("344 rows and 8 columns")
    user.type("year", "Cat")
    user.press("Next")
    user.searches()
    user.sees("Download the model")
    expect(page.frame_locator("iframe").get_by_text("This model predicts")).to_be_visible()
    model = ff.load(user.downloads("Download the model"))
    assert model.summary["columns"][
        "year"
    ] == "category" and "--kind year=category" in page.inner_text("pre")

    user.press("Try a row", "link")
    user.press("Fill in an example")
    user.sees("% likely")
    user.type("bill_length_mm", "long")
    user.sees("Out of date")
    page.keyboard.press("Enter")
    user.sees("“long” cannot be read as a number")

    user.press("Predict a file", "link")
    user.give(wrong=PENGUINS.select("year"))
    user.sees("which the model needs")
    user.give(new=PENGUINS.drop("species"))
    user.sees("Download the predictions")
    written = pl.read_csv(user.downloads("Download the predictions"))
    assert written["prediction"].to_list() == model.predict(PENGUINS).tolist()
    *words, out = (line := shlex.split(page.inner_text("pre")))[: line.index("--out") + 2]
    (user.folder / out).unlink()
    subprocess.run([sys.executable, "-m", *line], cwd=user.folder, check=True)
    assert words[1] == "predict" and pl.read_csv(user.folder / out).equals(written)


def test_a_forecast_after_an_error_whose_choices_are_kept(user):
    days = np.tile(np.datetime64("2024-01-01") + np.arange(90), 2)
    sales = pl.DataFrame(
        {"shop": np.repeat([SCRIPT, "b"], 90), "day": days, "sales": np.arange(180) % 7 + 20.5}
    )
    user.give(sales=sales)
    user.press("Next")
    user.type("Steps ahead", "4")
    user.press("shop", "checkbox", "Space")
    user.searches()
    user.sees("is repeated, in rows")
    expect(user.page.get_by_label("Steps ahead")).to_have_value("4")
    user.press("shop", "checkbox", "Space")
    expect(user.page.locator("#command")).to_contain_text("--series shop --horizon 4")
    user.press("Find a model")
    user.sees("Download the forecast")
    assert len(pl.read_csv(user.downloads("Download the forecast"))) == 8
    user.press("Try a row", "link")
    user.press("Fill in an example")
    user.sees("sales, 2024-03-31")
    user.press("Newer data", "link")
    user.give(later=sales.with_columns(pl.col("day").dt.offset_by("7d")))
    user.sees("2024-04-07")


def test_who_will_buy_from_files_that_are_dropped(user):
    people, tables = shop(200, 200)
    files = {"people.csv": people.write_csv(), "orders.csv": tables["orders"].write_csv()}
    user.page.evaluate(
        """files => {
            const dataTransfer = new DataTransfer();
            for (const name in files) dataTransfer.items.add(new File([files[name]], name));
            const drop = new DragEvent("drop", { dataTransfer, bubbles: true });
            document.querySelector(".drop").dispatchEvent(drop);
        }""",
        files,
    )
    user.sees("your files were")
    user.press("Next")
    user.type("Within so many days", "14")
    user.searches()
    user.sees("Download the model")
    user.sees("Who will have orders in the next 14 days")
    user.press("Predict a file", "link")
    user.press("Predict for everyone")
    user.sees("Download the predictions")
    written = pl.read_csv(user.downloads("Download the predictions"))
    assert len(written) == len(people) and written["p_True"].is_sorted(descending=True)


def test_runs_are_stopped_kept_compared_and_deleted_and_a_crash_leaves_the_app_up(user):
    page, rng = user.page, np.random.default_rng(0)
    x = rng.normal(size=(2, 20_000))
    table = pl.DataFrame(
        {SCRIPT: x[0], "cell": rng.choice([SCRIPT, "b"], 20_000), "y": np.sin(3 * x[0]) + x[1]}
    )
    user.give(**{"<img src=x onerror=alert(1)>": table})
    user.sees(SCRIPT)
    user.press("Next")
    for run in (1, 2, 3):
        user.searches("10 m")
        expect(page.get_by_text("RMSE: Typical error")).to_be_visible()
        page.reload()
        user.sees("at most")
        if run == 1:
            user.press("Stop, and keep")
            user.sees("Download the model")
        elif run == 2:
            children = Path(f"/proc/{user.process.pid}/task").glob("*/children")
            [child] = " ".join(one.read_text() for one in children).split()
            os.kill(int(child), signal.SIGKILL)
            user.sees("It ended without a result")
        page.goto(f"{user.home}/tables/1/ask")
    user.process.terminate()
    user.process.wait(30)

    with running(user.folder) as (home, _), page.context.new_page() as user.page:
        user.page.on("dialog", lambda asked: asked.accept())
        user.page.goto(home)
        user.sees("Did not finish")
        for run in (1, 3):
            user.press(f"Compare run {run}", "checkbox", "Space")
        user.press("Compare the ticked")
        user.sees("fivefold compare runs/3/model.ff runs/1/model.ff")
        user.press("Back to all runs", "link")
        user.press("Delete run 1")
        expect(user.page.get_by_text("Run 1 ·")).to_have_count(0)
        assert not (user.folder / "runs/1").exists() and (user.folder / "runs/3/model.ff").exists()
        user.press("Delete _img")
        expect(user.page.get_by_text("Your tables")).to_have_count(0)
    assert [path for path in user.folder.rglob("[!.]*") if path.is_file()] == []


def test_it_answers_only_its_own_page_and_refuses_a_large_file_unread(tmp_path):
    with running(tmp_path / "app") as (home, _):

        def ask(method, path, **headers):
            connection = http.client.HTTPConnection(home.split("/")[2], timeout=20)
            connection.request(
                method, path, headers={k.replace("_", "-"): v for k, v in headers.items()}
            )
            response = connection.getresponse()
            return response.status, response.read().decode()

        assert home.startswith("http://127.0.0.1:") and ask("GET", "/", Host="other.test")[0] == 400
        for origin in ("http://other.test", "null", "http://127.0.0.1:1"):
            assert ask("POST", "/example", Origin=origin)[0] == 403
        assert ask("GET", "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="iframe")[0] == 403
        assert not (tmp_path / "app/uploads").exists()
        assert json.loads(ask("POST", "/uploads", Origin=home)[1]) == {"upload": 1}
        status, said = ask("PUT", "/uploads/1?name=large.csv", Content_Length=str(2**31))
        assert status == 413 and "at most 1 GB" in said
        for path in ("/runs/1/", "/runs/1/..%2F..%2Fuploads%2F1.json", "/tables/x", "/tables/1"):
            assert ask("GET", path)[0] == 404
