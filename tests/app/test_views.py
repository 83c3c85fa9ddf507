"""The app's guesses, commands and folder, with no server or browser."""

import shlex
import time

import numpy as np
import openpyxl
import polars as pl
import pytest
from shops import shop

import fivefold as ff
from fivefold.app.runs import Run
from fivefold.app.views import Views
from fivefold.app.workspace import NotFoundError, Workspace

DAYS = np.datetime64("2024-01-01") + np.arange(40)
SALES = pl.DataFrame(
    {
        "store": np.repeat(["north", "south"], 80),
        "item": np.tile(np.repeat([1, 2], 40), 2),
        "date": np.tile(DAYS, 4),
        "sales": np.arange(160) * 1.5,
        "temperature": np.arange(160) % 9 + 0.5,
    }
)


@pytest.fixture
def views(tmp_path):
    return Views(Workspace(tmp_path / "app"))


def dropped(views, **tables):
    upload = views.workspace.new_upload()
    for name, table in tables.items():
        with upload.open_new_file(f"{name}.csv") as file:
            file.write(table if isinstance(table, bytes) else table.write_csv().encode())
    return upload.number


def kind(views, column):
    return views.file_previews(views.workspace.upload_by_number(1))[0].kind_field_name(column)


def command(views, number, **changes):
    line = views.command_for_form(number, views._question_form(number).default_answers() | changes)
    return line.partition(" --out")[0]


def test_each_kind_of_table_gets_its_likely_question(views):
    views.upload_example_table()
    assert command(views, 1) == "fivefold fit uploads/1/penguins.csv --target species --budget 30"
    assert command(views, dropped(views, sales=SALES)) == (
        "fivefold forecast uploads/2/sales.csv --target sales --time date --series store "
        "--series item --horizon 12 --budget 30"
    )
    people, tables = shop(25, 100)
    assert command(views, dropped(views, orders=tables["orders"], people=people)) == (
        "fivefold fit uploads/3/people.csv --target orders --within 30d --budget 30 "
        "--related uploads/3/orders.csv"
    )
    assert "--time date --series store" in ff.explore(SALES).summary["advice"][-1]


def test_how_the_table_is_read_reaches_the_command(views):
    name = "--out $(x) =\"y'"
    number = dropped(views, t=SALES.rename({"item": name}))
    assert views.save_reading_options(
        number, {kind(views, name): "category", "missing": "-9, ?", "next": "1"}
    ).endswith("/ask")
    line = views.command_for_form(
        number, {"question": "column", "target": "0.1", "order": "none", "budget": "5"}
    )
    words = shlex.split(line)
    assert words[3:12] == [
        "--target",
        name,
        "--no-time",
        "--missing",
        "-9",
        "--missing",
        "?",
        "--kind",
        f"{name}=category",
    ]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"horizon": "soon"}, "whole number"),
        ({"amount": "7.0"}, "Choose a file and a column"),
        ({"question": "events", "main": "0", "log": "0"}, "takes two files"),
        ({"question": "column", "target": "0.2"}, "date holds dates"),
        ({"question": None}, "one of the three"),
    ],
)
def test_a_question_that_cannot_be_asked_keeps_its_choices(views, changes, cause):
    number = dropped(views, sales=SALES)
    page = views.start_run(
        number, views._question_form(number).default_answers() | {"holidays": "NZ"} | changes
    )
    assert cause in page and 'value="NZ"' in page and not (views.workspace.root / "runs").exists()


def test_a_file_that_cannot_be_read_stays_at_its_step_until_it_can(views):
    number = dropped(
        views, t=b"day,y\n" + b"".join(b"0%d/0%d/2024,1\n" % (d, d % 4 + 1) for d in range(1, 9))
    )
    assert (
        views.save_reading_options(number, {kind(views, "day"): "number", "next": "1"})
        == "/tables/1"
    )
    assert (
        "No cell of &#39;day&#39; is a number" in views.table_preview_page(1)
        and views.question_page(1) == "/tables/1"
    )
    assert (
        views.save_reading_options(number, {"date_format": "%d/%m/%Y", "next": "1"})
        == "/tables/1/ask"
    )
    page = views.table_preview_page(dropped(views, empty=b""))
    assert "empty.csv" in page and 'role="alert">empty.csv' in page


def test_a_files_name_cannot_leave_its_folder_or_replace_another(views):
    upload = views.workspace.new_upload()
    for name in ("../../out.csv", "/etc/out.csv", "..\\out.csv"):
        with upload.open_new_file(name) as file:
            file.write(b"a\n1\n")
    assert sorted(path.name for path in upload.path.iterdir()) == sorted(upload.file_names)
    assert len(upload.file_names) == 3
    causes = dict.fromkeys(("..", "", "x" * 300), "1 to 200") | {"/etc/out.csv": "Two files"}
    for name, cause in causes.items():
        with pytest.raises(ff.InputError, match=cause), upload.open_new_file(name):
            pass
    with pytest.raises(ConnectionError), upload.open_new_file("half.csv"):
        raise ConnectionError
    assert len(list(upload.path.iterdir())) == len(upload.file_names) == 3


def test_what_else_is_in_the_folder_is_neither_shown_nor_deleted(views):
    root = views.workspace.root
    for theirs in (root / "runs/1", root / "uploads/1"):
        theirs.mkdir(parents=True)
        theirs.with_suffix(".json").write_text("[1]")
    (root / "uploads/2.json").write_text("mine")
    for delete in (views.delete_run, views.delete_upload_and_its_runs):
        with pytest.raises(NotFoundError):
            delete(1)
    assert views.upload_example_table() == "/tables/3" and "Your runs" not in views.home_page()
    views.delete_upload_and_its_runs(3)
    assert sorted(path.name for path in (root / "uploads").glob("[!.]*")) == [
        "1",
        "1.json",
        "2.json",
    ]


def test_the_number_of_a_deleted_upload_is_not_given_again(views):
    views.delete_upload_and_its_runs(dropped(views, sales=SALES))
    assert dropped(views, sales=SALES) == 2


def test_a_kind_stays_with_its_column_whatever_sheet_is_read(views):
    book, upload = openpyxl.Workbook(), views.workspace.new_upload()
    for sheet, names in ((book.active, ["zip", "y"]), (book.create_sheet("Later"), ["y", "zip"])):
        for row in (names, *([k % 7, k % 5] for k in range(30))):
            sheet.append(row)
    with upload.open_new_file("book.xlsx") as file:
        book.save(file)
    assert '<option value="Later">' in views.table_preview_page(1)
    upload.update_record(asked={"target": "0.1"})
    views.save_reading_options(1, {kind(views, "zip"): "category", "sheet": "Later"})
    assert (
        "--sheet Later --kind zip=category" in views.table_preview_page(1)
        and not upload.record["asked"]
    )
    views.save_reading_options(1, {kind(views, "zip"): "category", "sheet": "None such"})
    views.save_reading_options(1, {})  # from a page with an error, and so with no kinds
    assert "--kind zip=category" in views.table_preview_page(1)


def test_what_stands_in_the_way_of_a_drop_is_named_and_can_be_left_out(views):
    number = dropped(views, empty=b"", bare=SALES.write_csv(include_header=False).encode())
    assert "If the first row is data" in views.table_preview_page(number)
    assert views.save_reading_options(number, {"next": "1"}) == "/tables/1"
    views.save_reading_options(number, {"without": "empty.csv", "no_header": "on"})
    assert (
        "If the first row is data" not in (page := views.table_preview_page(number))
        and "empty.csv" not in page
    )


def test_dates_and_times_of_day_may_be_two_columns(views):
    number = dropped(views, sales=SALES.with_columns(hour=pl.lit("09:00")))
    assert "--time date --time hour" in command(views, number, time_of_day="0.5")


def test_a_newer_log_under_another_name_is_still_the_log(views):
    people, tables = shop(60, 240)
    number = dropped(views, people=people, orders=tables["orders"])
    views.start_run(number, views._question_form(number).default_answers() | {"budget": "1"})
    run = ended(Run.by_number(views.workspace, 1))
    newer = dropped(views, **{"orders (1)": tables["orders"]})
    job = ended(run.start_prediction_job(views.workspace.upload_by_number(newer)))
    assert "'orders=runs/1/predictions/1/rows/orders (1).csv'" in job.command
    assert len(pl.read_csv(job.path / "predictions.csv")) == len(people)
    wrong = ended(
        run.start_prediction_job(
            views.workspace.upload_by_number(dropped(views, other=b"a,b\n1,2\n"))
        ),
        "failed",
    )
    assert "other.csv" in wrong.error and "runs/" not in wrong.error


def ended(job, state="done"):
    while job.state == "running":
        time.sleep(0.1)
    assert job.state == state, job.error
    return job
