"""The real Chronos-2, from the hub and from a folder."""

import shutil

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import snapshot_download
from numpy.testing import assert_allclose
from shop import ends, noisy, of_values, stores

import fivefold as ff
from fivefold.series import chronos as ours

chronos = pytest.importorskip("chronos", reason="the extra [pretrained] is not installed")
NAME = "amazon/chronos-2"


@pytest.fixture(scope="module")
def folder():
    try:
        return snapshot_download(NAME, allow_patterns=["config.json", "model.safetensors"])
    except OSError as error:
        pytest.skip(f"{NAME} cannot be fetched: {error}")


def test_it_joins_the_blend_at_its_weight_and_is_only_named_in_the_file(folder, tmp_path):
    (both, past, later), (alone, _, _) = (stores(pretrained=name) for name in (NAME, None))
    weights, answer = both.summary["weights"], both.predict(later)
    assert sum(weights.values()) == pytest.approx(1) and 0 < weights["pretrained"] < 1
    assert "pretrained" in {row["family"] for row in both.summary["leaderboard"]}

    pipeline, inputs = chronos.BaseChronosPipeline.from_pretrained(folder), []
    for name, rows in past.groupby(["store", "item"]):
        ahead = later[(later.store == name[0]) & (later.item == name[1])]
        offers = ({"offer": part.offer.to_numpy(float)} for part in (rows, ahead))
        known = dict(zip(("past_covariates", "future_covariates"), offers, strict=True))
        inputs.append({"target": rows.y.to_numpy(float)} | known)
    its = np.concatenate([q[0].mean(-1) for q in pipeline.predict_quantiles(inputs, 3)[0]])
    without = alone.predict(later)["prediction"].to_numpy()
    assert_allclose(
        answer["prediction"], without + weights["pretrained"] * (its - without), rtol=0.02
    )
    wide = both.predict(later, level=0.95)
    assert (wide["low"] < answer["low"]).all() and (answer["low"] < answer["prediction"]).all()

    both.save(path := tmp_path / "sales.ff")
    assert path.stat().st_size < 200_000
    assert both.summary["pretrained"]["checksum"].encode() in path.read_bytes()
    assert ff.load(path).predict(later).equals(answer)


def test_other_weights_in_its_folder_are_refused(folder, tmp_path):
    own = shutil.copytree(folder, tmp_path / "weights")
    forecaster, _, later = stores(pretrained=own, known=None)
    assert len(forecaster.predict()) == len(later)
    (own / "model.safetensors").write_bytes(b"other")
    ours._loaded_pipelines.clear()  # as in a new process
    with pytest.raises(ff.InputError, match="not the one that the forecaster was made with"):
        forecaster.predict()
    with pytest.raises(ff.InputError, match="Cannot read the pretrained model"):
        stores(pretrained=own)
    with pytest.raises(ff.InputError, match=r"needs config\.json and model\.safetensors"):
        stores(pretrained=tmp_path)


@pytest.mark.parametrize(("dates", "factor"), [([24, 25, 26], 0), ([25], 0.2)])
def test_a_special_day_is_counted_once_and_on_its_own_date(folder, dates, factor):
    days = pd.date_range("2021-01-01", "2024-12-31")
    week = 500 + 100 * (days.day_of_week >= 5)
    usual = week * np.where((days.month == 12) & days.day.isin(dates), factor, 1)
    forecaster = of_values(days, noisy(usual), 45, pretrained=NAME)
    assert forecaster.summary["weights"]["pretrained"] > 0.1
    prediction, low, high = ends(forecaster.predict())
    assert_allclose(prediction, usual[-45:], rtol=0.03)
    assert_allclose([low, high], [usual[-45:]] * 2, atol=30)


def test_a_peak_keeps_its_local_hour_when_the_clocks_change(folder):
    times = pd.date_range(end="2023-10-31", periods=1200, freq="h", tz="Europe/Paris")
    usual = np.where(times.hour == 9, 150, 100)
    forecaster = of_values(times, noisy(usual), 72, pretrained=NAME)
    assert forecaster.summary["weights"]["pretrained"] > 0.1
    prediction, _, _ = ends(forecaster.predict())
    assert_allclose(prediction, usual[-72:], rtol=0.03)
