import numpy as np
import pytest
from internals import task_of

from fivefold import metrics
from fivefold.scoring import little_bootstrap as little
from fivefold.scoring.intervals import score_intervals
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions


@pytest.mark.parametrize(("share", "size"), [(0.5, 1), (0.01, 1), (0.5, 10)])
def test_a_part_of_the_rows_gives_the_interval_of_them_all(monkeypatch, share, size):
    rng, rows = np.random.default_rng(0), 5000
    y = np.repeat(rng.random(rows // size) < share, size).astype(np.intp)
    odds = np.exp(2 * y - 1 + np.repeat(rng.normal(size=rows // size), size))
    held = HeldOutPredictions(
        task_of(range(2)), Targets(y), odds / (1 + odds), np.arange(rows) // size
    )
    wanted = [metrics.auc, metrics.accuracy]
    whole = score_intervals(held, wanted)
    monkeypatch.setattr(little, "_MAX_ROWS_WITHOUT_SUBSAMPLING", 2000)
    monkeypatch.setattr(little, "_SUBSAMPLE_ROW_COUNT", 1500)
    assert len(little.LittleBootstrap.from_predictions(held).kept_row_indices) < 1700
    for name, found in score_intervals(held, wanted).items():
        assert found == pytest.approx(whole[name], abs=0.15 * (found["high"] - found["low"]))
