"""What a frozen file is asked, when it is made and in every test after."""

import warnings
from pathlib import Path

import numpy as np
import polars as pl

import fivefold as ff


def answers(saved, rows):
    """Plain lists, by the question."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        given = _asked(saved, rows)
    return {question: np.asarray(answer).tolist() for question, answer in given.items()}


def _asked(saved, rows):
    if isinstance(saved, ff.Forecaster):
        if saved._pipeline.pretrained:  # whose weights are not here
            return {"checksum": [saved._pipeline.pretrained.model.checksum]}
        answer = saved.predict(rows or None)
        return {"forecast": answer.select("prediction", "low", "high").to_numpy()}
    if hasattr(saved, "act"):
        return {"actions": [saved.act(row) for row in rows]}
    if not isinstance(saved, ff.Model):
        return {"output": (saved.predict if hasattr(saved, "predict") else saved.transform)(rows)}
    rows = pl.DataFrame(rows)
    if "related" in saved.summary:
        related = Path(__file__).parent / f"version_3/{saved.summary['options']['related']}"
        rows = rows.with_columns(saved.features(rows, related=related))
    given = {"predictions": saved.predict(rows)}
    if saved.summary["task"] == "regression":
        given["intervals"] = saved.predict_interval(rows)
    elif saved.summary["task"] == "survival":
        given["chances"] = saved.predict_survival(rows, [3, 9])
    else:
        given["probabilities"] = saved.predict_proba(rows)
    if "quantiles" in saved.summary:
        given["quantiles"] = saved.predict_quantiles(rows)
    return given
