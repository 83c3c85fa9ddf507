"""The MLflow flavour, with a SQLite store."""

import json
import logging
from importlib.metadata import version

import mlflow
import pandas as pd
import polars as pl
import pytest
from frames import PENGUINS
from lifetimes import customers
from lightgbm import LGBMClassifier
from numpy.testing import assert_array_equal
from packaging.requirements import Requirement
from shop import stores
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import fivefold as ff

TABLE = pd.read_csv(PENGUINS)
QUICK = {"trials": 1, "threads": 1}


class OwnBayes(GaussianNB):
    """A type that skops does not trust."""


@pytest.fixture(scope="module", autouse=True)
def store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("mlflow"))
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/store.db")
        yield


@pytest.fixture(scope="module")
def model():
    return ff.fit(PENGUINS, "species", families="linear", **QUICK)


def test_a_saved_model_answers_as_it_did_whatever_the_columns_types(model, tmp_path):
    ff.mlflow.save_model(model, tmp_path)
    loaded = mlflow.pyfunc.load_model(str(tmp_path))
    retyped = TABLE.astype({"island": "category", "body_mass_g": "Int64", "year": str})
    for rows in (TABLE, retyped, TABLE.iloc[::-3], TABLE.iloc[[3]], TABLE.to_dict("records")):
        assert_array_equal(loaded.predict(rows), model.predict(rows))
    shares = loaded.predict(TABLE, params={"method": "predict_proba"})
    assert_array_equal(shares, model.predict_proba(TABLE))
    assert loaded.metadata.get_input_schema().input_names() == list(TABLE.columns.drop("species"))
    assert ff.mlflow.load_model(tmp_path).summary == model.summary
    with pytest.raises(mlflow.MlflowException, match="island"):
        loaded.predict(TABLE.drop(columns="island"))
    with pytest.raises(ff.InputError, match="no method 'save'"):
        loaded.predict(TABLE, params={"method": "save"})
    with pytest.raises(ff.InputError, match="not empty"):
        ff.mlflow.save_model(model, tmp_path)


def test_a_logged_model_has_its_scores_and_can_be_registered(model):
    with mlflow.start_run() as run:
        logged = ff.mlflow.log_model(model, name="birds", registered_model_name="birds")
    metrics = mlflow.get_run(run.info.run_id).data.metrics
    score = model.summary["test"]["scores"]["accuracy"]
    assert {end: metrics[f"test_accuracy_{end}"] for end in ("low", "high")} | {
        "value": metrics["test_accuracy"]
    } == score
    assert {m.key: m.value for m in mlflow.get_logged_model(logged.model_id).metrics} == metrics
    assert logged.metadata["scores"] == metrics
    for uri in (logged.model_uri, "models:/birds/1"):
        assert_array_equal(mlflow.pyfunc.load_model(uri).predict(TABLE), model.predict(TABLE))
    assert ff.mlflow.load_model("models:/birds/1").summary == model.summary


def test_a_number_with_no_test_is_logged_in_a_run_of_its_own():
    model = ff.fit(PENGUINS, "body_mass_g", families="linear", test_size=0, **QUICK)
    logged = ff.mlflow.log_model(model, rows=False)
    assert mlflow.active_run() is None
    metrics = mlflow.get_run(logged.run_id).data.metrics
    assert metrics["estimated_rmse"] == model.summary["estimate"]["value"]
    bounds = mlflow.pyfunc.load_model(logged.model_uri).predict(
        TABLE, {"method": "predict_interval"}
    )
    assert_array_equal(bounds, model.predict_interval(TABLE))


def test_several_numbers_with_quantiles():
    targets = ["body_mass_g", "bill_depth_mm"]
    model = ff.fit(PENGUINS, targets, quantiles=[0.1, 0.9], families="linear", folds=2, **QUICK)
    logged, rows = ff.mlflow.log_model(model, rows=False), TABLE.drop(columns=targets)
    loaded = mlflow.pyfunc.load_model(logged.model_uri)
    for method in ("predict", "predict_interval", "predict_quantiles"):
        assert_array_equal(loaded.predict(rows, {"method": method}), getattr(model, method)(rows))
    assert "test_rmse" in mlflow.get_run(logged.run_id).data.metrics


def test_several_labels_of_different_types(tmp_path):
    table = TABLE.assign(heavy=(TABLE["body_mass_g"] > 4000).astype(int))
    model = ff.fit(table, ["sex", "heavy"], families="linear", folds=2, **QUICK)
    ff.mlflow.save_model(model, tmp_path)
    assert_array_equal(mlflow.pyfunc.load_model(str(tmp_path)).predict(TABLE), model.predict(table))


def test_another_librarys_type_loads_only_when_trusted(tmp_path):
    model = ff.fit(PENGUINS, "species", families=[OwnBayes()], **QUICK)
    ff.mlflow.save_model(model, tmp_path)
    with pytest.raises(ff.InputError, match="OwnBayes"):
        mlflow.pyfunc.load_model(str(tmp_path))
    trusted = {"trusted": [f"{__name__}.OwnBayes"]}
    loaded = mlflow.pyfunc.load_model(str(tmp_path), model_config=trusted)
    assert_array_equal(loaded.predict(TABLE), model.predict(TABLE))


def requirements(folder):
    return {
        r.name: r for r in map(Requirement, (folder / "requirements.txt").read_text().splitlines())
    }


def test_requirements_come_as_a_list_or_a_file(model, tmp_path):
    (tmp_path / "limits.txt").write_text("numpy<9")
    (file := tmp_path / "mine.txt").write_text(f"# mine\nrich==14.0\n-c {tmp_path}/limits.txt\n")
    ff.mlflow.save_model(model, own := tmp_path / "own", pip_requirements=str(file))
    lines = (own / "requirements.txt").read_text().splitlines()
    assert lines == [f"mlflow=={mlflow.__version__}", "rich==14.0", "-c constraints.txt"]
    assert (own / "constraints.txt").read_text() == "numpy<9\n"
    assert "rich==14.0" in (own / "conda.yaml").read_text()
    ff.mlflow.save_model(model, more := tmp_path / "more", extra_pip_requirements=["rich"])
    assert requirements(more).keys() == {"mlflow", "fivefold", "rich"}
    assert requirements(more)["fivefold"].extras == {"mlflow"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pip_requirements": "absent.txt"}, r"absent\.txt"),
        ({"pip_requirements": ["a"], "extra_pip_requirements": ["b"]}, "extra_pip_requirements"),
        ({"input_example": object()}, "object"),
    ],
)
def test_a_bad_option_leaves_no_folder(model, tmp_path, options, cause):
    with pytest.raises(ff.InputError, match=cause):
        ff.mlflow.save_model(model, tmp_path / "model", **options)
    assert not any(tmp_path.iterdir())


def test_requirements_pin_the_libraries_of_ones_own_estimator(tmp_path):
    own = make_pipeline(LGBMClassifier(n_estimators=2, verbose=-1))
    ff.mlflow.save_model(ff.fit(PENGUINS, "species", families=[own], **QUICK), tmp_path)
    found = requirements(tmp_path)
    assert found["fivefold"].extras == {"mlflow", "skops"}
    for package in ("scikit-learn", "skops", "lightgbm"):
        assert found[package].specifier == f"=={version(package)}"


def test_requirements_say_where_fivefold_came_from(model, tmp_path, monkeypatch):
    (installed := tmp_path / "fivefold-1.dist-info").mkdir()
    origin = {"url": "https://git.test/ff.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    (installed / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    ff.mlflow.save_model(model, tmp_path / "model")
    assert requirements(tmp_path / "model")["fivefold"].url == "git+https://git.test/ff.git@abc"


def test_an_example_and_a_signature_are_stored(model, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("mlflow"), "propagate", True)  # so that caplog hears it
    rows = TABLE.drop(columns="species").head(5)
    for example in (rows, pl.from_pandas(rows), rows.iloc[0].to_dict()):
        logged = ff.mlflow.log_model(model, input_example=example, metadata={"team": "a"})
        loaded = mlflow.pyfunc.load_model(logged.model_uri)
        assert_array_equal(loaded.predict(loaded.input_example), model.predict(example))
        assert loaded.metadata.metadata.keys() == {"scores", "team"}
    assert "Failed to validate" not in caplog.text
    signature = mlflow.models.infer_signature(rows, model.predict(rows))
    logged = ff.mlflow.log_model(model, signature=signature)
    assert mlflow.pyfunc.load_model(logged.model_uri).metadata.signature == signature
    ff.mlflow.save_model(model, tmp_path, signature=False)
    assert mlflow.pyfunc.load_model(str(tmp_path)).metadata.signature is None


def test_the_folder_names_no_one_unless_asked_to(tmp_path):
    table = TABLE.assign(
        email=[f"qxz{i}@example.com" for i in range(len(TABLE))],
        keeper=[f"qxz.{i % 9}@example.com" for i in range(len(TABLE))],
    )
    model = ff.fit(table, "species", families="linear", **QUICK)
    for options, named in (({}, False), ({"rows": True}, True)):
        ff.mlflow.save_model(model, folder := tmp_path / str(named), **options)
        assert any(b"qxz" in file.read_bytes() for file in folder.iterdir()) == named


@pytest.mark.parametrize("known", ["offer", None])
def test_a_forecaster_is_logged_and_answers_for_rows_of_the_days_ahead(known):
    forecaster, _, later = stores(known=known)
    logged = ff.mlflow.log_model(forecaster)
    loaded, rows = (
        mlflow.pyfunc.load_model(logged.model_uri),
        later if known else later[::3][["store", "item"]],
    )
    answer = pl.from_pandas(loaded.predict(rows, params={"level": 0.5}))
    assert answer[:, -3:].equals(forecaster.predict(later, level=0.5)[:, -3:])
    assert ff.mlflow.load_model(logged.model_uri).summary == forecaster.summary
    assert "test_bias" in loaded.metadata.metadata["scores"]


def test_a_time_to_an_event_gives_its_chances(tmp_path):
    table = customers()[0]
    model = ff.fit(table, "tenure", event="churned", families="linear", trials=1)
    ff.mlflow.save_model(model, tmp_path / "model")
    served, rows = (
        mlflow.pyfunc.load_model(str(tmp_path / "model")),
        table.filter(table["tenure"] < 9),
    )
    asked = {"method": "predict_survival", "times": [2.0, 6.0], "elapsed": "tenure"}
    expected = model.predict_survival(rows, [2, 6], elapsed="tenure")
    assert (served.predict(rows.to_pandas(), params=asked) == expected).all()
