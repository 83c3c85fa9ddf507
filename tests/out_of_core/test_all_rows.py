import numpy as np
import polars as pl
import pytest
from frames import message
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from sales import in_folder, sales

import fivefold as ff
from fivefold.budget import StopRequest
from fivefold.fitting import learning_curve
from fivefold.out_of_core import shards
from fivefold.out_of_core.shard import Shard
from fivefold.problem import journal_record, sampling

ROWS = 30_000
TABLE, NEW = sales(ROWS), sales(2000, seed=1)


def fitted(table, tmp_path, target="y", families="linear", **options):
    table.write_parquet(path := tmp_path / "t.parquet")
    return ff.fit(path, target, families=families, **{"trials": 1} | options)


def codes(model):
    return {warning["code"] for warning in model.summary["warnings"]}


def onnx_predictions(path, rows):
    session = InferenceSession(path)
    kinds = {"tensor(string)": object, "tensor(double)": float, "tensor(float)": np.float32}
    given = {
        one.name: rows[one.name].to_numpy().astype(kinds[one.type])[:, None]
        for one in session.get_inputs()
    }
    return session.run(None, given)[0].ravel()


def rmse(model, rows=NEW):
    return float(np.sqrt(np.mean((model.predict(rows) - rows["y"].to_numpy()) ** 2)))


@pytest.mark.parametrize("family", ["trees", "mlp", "linear"])
def test_it_learns_what_the_sample_cannot_show_and_states_its_true_score(family, tmp_path):
    model = fitted(TABLE, tmp_path, families=family)
    summary, tested = model.summary, TABLE[model.test_rows]
    assert summary["training_rows"] + len(tested) == ROWS and summary["trials"] == 1
    assert len(model.out_of_fold) < 400 and not codes(model) & {"sampled", "all_rows_failed"}
    assert rmse(model) < 0.64  # the noise is 0.5; without the sellers' rates it is 1.12
    assert summary["test"]["scores"]["rmse"]["value"] == pytest.approx(rmse(model, tested))
    assert rmse(model, tested) == pytest.approx(rmse(model), rel=0.06)


def test_the_test_rows_targets_change_nothing(tmp_path):
    model = fitted(TABLE, tmp_path, families="trees")
    tested = pl.int_range(ROWS).is_in(model.test_rows.tolist())
    other = fitted(
        TABLE.with_columns(y=pl.when(tested).then(-pl.col("y")).otherwise("y")),
        tmp_path,
        families="trees",
    )
    assert_array_equal(other.predict(NEW), model.predict(NEW))


def test_a_rows_own_target_is_kept_from_its_target_means(tmp_path):
    noise = TABLE.with_columns(
        y=np.random.default_rng(1).normal(size=ROWS),
        kind=pl.format("k{}", pl.int_range(ROWS) % 9000),
    )
    model = fitted(noise, tmp_path, group=False)
    [retrained] = [
        row for row in model.summary["leaderboard"] if row["settings"].get("rows", 0) > 9000
    ]
    assert retrained["score"] < 1.1  # which would be 1.2 if it trusted means of three rows


def test_a_sorted_file_is_learned_from_as_a_shuffled_one_is(tmp_path):
    assert rmse(fitted(TABLE.sort("y"), tmp_path, families="mlp")) < 0.64


def test_the_saved_model_knows_the_further_levels_and_rows(tmp_path):
    model = fitted(TABLE, tmp_path)
    model.save(tmp_path / "m.ff")
    loaded = ff.load(tmp_path / "m.ff")
    assert_allclose(loaded.predict(NEW), model.predict(NEW))
    assert_allclose(loaded.predict(NEW.row(0, named=True)), model.predict(NEW)[:1], rtol=1e-5)
    with pytest.warns(UserWarning, match=f"{model.summary['training_rows']:,}"):
        scores = loaded.evaluate(TABLE)
    assert scores["rmse"]["value"] == pytest.approx(rmse(model, TABLE[model.test_rows]))
    loaded.export(tmp_path / "m.onnx")
    assert_allclose(onnx_predictions(tmp_path / "m.onnx", NEW), model.predict(NEW), atol=1e-4)
    assert "Learning curve" in loaded._repr_html_()
    assert len(loaded.explain(NEW[:3])) and not loaded.check(NEW)["drifted"]


def test_a_refit_learns_from_all_the_rows_too(tmp_path):
    again = fitted(TABLE, tmp_path).refit(in_folder(sales(ROWS, seed=2), tmp_path / "later"))
    assert again.summary["training_rows"] > 0.78 * ROWS and rmse(again) < 0.64


@pytest.mark.parametrize("refit_all", [False, True])
def test_in_time_order_the_latest_rows_are_learned_from_last(refit_all, tmp_path):
    day = pl.int_range(ROWS) // 100
    table = TABLE.with_columns(day=day, y=pl.col("y") + 3 * (day >= 225))
    model = fitted(table, tmp_path, families="trees", time="day", refit_all=refit_all)
    assert table[model.test_rows]["day"].min() > 225 and "all_rows_failed" not in codes(model)
    assert model.summary["training_rows"] > 0.6 * ROWS
    known = (
        table if refit_all else table.filter(pl.col("day") < table[model.test_rows]["day"].min())
    )
    with pytest.raises(ff.InputError, match="trained on"):
        model.evaluate(known)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("sign", {}),
        ("size", {"families": "trees"}),
        ("size", {"families": "mlp", "weight": "w"}),
        ("count", {"exposure": "w", "families": "trees"}),
        ("count", {"event": "sign", "families": "trees"}),
        ("count", {"event": "sign"}),
        ("y", {"families": "trees", "monotonic": {"x": 1}, "metric": "mae"}),
        ("y", {"quantiles": [0.1, 0.9], "blend": False, "max_latency": 1.0}),
    ],
    ids=str,
)
def test_each_kind_of_question_gains(target, options, tmp_path):
    rng, y = np.random.default_rng(0), TABLE["y"].to_numpy()
    w = rng.uniform(0.5, 2, ROWS)
    made = {
        "sign": rng.random(ROWS) < 0.7 if "event" in options else y > 0,
        "size": np.array(["a", "b", "c"])[np.digitize(y, [-1, 1])],
        "count": rng.poisson(np.exp(y / 2 + 1) * w) + 1.0 * ("event" in options),
        "w": w,
        "y": y,
    }
    used = {name: made[name] for name in made if name in (target, *options.values())}
    model = fitted(TABLE.drop("y").with_columns(**used), tmp_path, target, **options)
    assert model.summary["winner"]["settings"]["rows"] > 0.75 * ROWS
    assert "all_rows_failed" not in codes(model)


@pytest.mark.parametrize("family", ["linear", "trees"])
def test_texts_come_back_with_their_rows(family, tmp_path):
    words = np.random.default_rng(0).integers(300, size=(6000, 3))
    note = [f"w{a}x and w{b}x or w{c}x" if a else None for a, b, c in words]
    table = pl.DataFrame({"note": note, "y": (words % 2).sum(axis=1) + TABLE["z"][:6000] / 9})
    model = fitted(table, tmp_path, families=family)
    [retrained] = [
        row for row in model.summary["leaderboard"] if row["settings"].get("rows", 0) > 4000
    ]
    assert retrained["score"] < 0.7 * table["y"].std()


def test_where_memory_reaches_only_some_rows_it_says_how_many(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "LIBRARY_OVERHEAD_BYTES", 1.3e6)
    monkeypatch.setattr(shards, "memory_limit", lambda: 0)
    model = fitted(TABLE, tmp_path)
    reached = model.summary["winner"]["settings"]["rows"]
    assert 6000 < reached < 12_000
    assert f"learned from {reached:,} of about 2" in message(model, "sampled")
    assert "lower its mse by up to about" in message(model, "sampled")


@pytest.mark.filterwarnings("ignore:.*unseen in training")
def test_a_full_disk_leaves_the_samples_model(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Shard, "_spool_blocks", full)
    model = fitted(TABLE, tmp_path)
    assert "No space left" in message(model, "all_rows_failed")
    assert f"a random {model.summary['training_rows']:,} of 30,000" in message(model, "sampled")
    assert rmse(model) < 1.2


@pytest.mark.filterwarnings("ignore:.*unseen in training")
def test_a_stop_during_it_leaves_a_model(tmp_path, monkeypatch):
    stop, read = StopRequest(), Shard.parse_and_spool
    monkeypatch.setattr(Shard, "parse_and_spool", lambda *given: stop.request(60) or read(*given))
    with stop.activated():
        model = fitted(TABLE, tmp_path, families="trees")
    assert "interrupted" in codes(model) and rmse(model) < 1.3


def test_under_a_budget_a_long_frame_is_sampled_too(monkeypatch):
    monkeypatch.setattr(sampling, "_SEARCH_ROWS_RANGE", (2000, 2000))
    monkeypatch.setattr(learning_curve, "_MAX_EXTRA_SEARCH_BUDGET_SHARE", 0)
    frame = TABLE.to_pandas().assign(y=lambda rows: (1 * (rows.y > 0)).astype("category"))
    model = ff.fit(frame, "y", families="linear", budget=30)
    assert len(model.out_of_fold) < 400 and model.summary["training_rows"] > 0.78 * ROWS
    assert list(model.classes) == [0, 1]


def test_a_subject_with_few_rows_is_found_in_a_sample_and_one_with_many_is_no_group(tmp_path):
    for subjects, group in ((ROWS // 4, "customer_id"), (ROWS // 60, None)):
        ids = np.random.default_rng(0).permutation(ROWS) % subjects
        table = TABLE.drop("kind").with_columns(customer_id=ids)
        assert fitted(table, tmp_path).summary["split"]["group"] == group


def test_a_journal_resumes_and_one_of_format_2_keeps_the_folds_that_it_had(tmp_path, monkeypatch):
    for trials in (1, 2):
        model = fitted(TABLE, tmp_path, journal=tmp_path / "new.journal", trials=trials)
    assert model.summary["resumed_trials"] == 1 and model.summary["training_rows"] > 0.78 * ROWS
    with monkeypatch.context() as as_it_was:
        as_it_was.setattr(sampling, "_can_train_beyond_sample", lambda options: False)
        as_it_was.setattr(journal_record, "RecordedProblem", lambda *parts: None)
        fitted(TABLE, tmp_path, journal=tmp_path / "old.journal")
    model = fitted(TABLE, tmp_path, journal=tmp_path / "old.journal", trials=2)
    assert model.summary["resumed_trials"] == 1 and model.summary["folds"] == 5


def test_a_typo_in_a_target_outside_the_sample_is_neither_trained_on_nor_scored(tmp_path):
    typos = TABLE["y"].clone().scatter(range(1000, ROWS, 3000), 1e9)
    model = fitted(TABLE.with_columns(typos), tmp_path)
    assert rmse(model) < 0.64 and model.summary["test"]["scores"]["rmse"]["value"] < 0.64
