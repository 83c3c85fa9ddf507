"""The MLflow flavour, with a SQLite store."""

import mlflow
import pandas as pd
import pytest
from frames import PENGUINS
from numpy.testing import assert_array_equal
from sklearn.naive_bayes import GaussianNB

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
