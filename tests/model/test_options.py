import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.main import get_command

import fivefold as ff
from fivefold.cli.commands import app
from fivefold.options import Options, option_defaults_and_help


@pytest.mark.parametrize("name", option_defaults_and_help(Options))
def test_an_option_shows_in_the_signature_the_help_and_the_command(name):
    parameter, (default, about) = (
        inspect.signature(ff.fit).parameters[name],
        option_defaults_and_help(Options)[name],
    )
    assert (parameter.kind, parameter.default) == (parameter.KEYWORD_ONLY, default)
    assert f"{name}: {about.text}" in " ".join(ff.fit.__doc__.split())
    [flag] = [one for one in get_command(app).commands["fit"].params if one.name == name]
    assert flag.help.startswith(about.text)


def test_the_table_and_the_target_come_first_and_may_be_named():
    assert list(inspect.signature(ff.fit).parameters)[:2] == ["table", "target"]
    with pytest.raises(ff.InputError, match="nowhere"):
        ff.fit(table="nowhere.csv", target="y")


def test_the_estimators_take_the_options_with_their_defaults():
    settings = ff.AutoRegressor(5, trials=2).get_params()
    assert (settings["budget"], settings["folds"], settings["random_state"]) == (5, 5, 0)


@pytest.mark.parametrize(
    "y", [[0, 1], np.arange(2), pl.Series([0, 1]), pd.DataFrame({"y": [0, 1]})]
)
def test_x_and_y_are_sent_to_the_estimators(y):
    for function in (ff.fit, ff.explore):
        with pytest.raises(ff.InputError, match="AutoClassifier"):
            function(np.eye(2), y)
        with pytest.raises(ff.InputError, match="AutoClassifier"):
            function(X=np.eye(2), y=y)
