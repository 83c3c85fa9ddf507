"""Suggests a family's next settings from its past trials, with Optuna's TPE sampler."""

from typing import Any

import numpy as np

from fivefold.tuning.family import Between, SearchSpace
from fivefold.tuning.outcome import Settings

_MAX_HISTORY_TRIALS = 40  # TPE slows as its history grows, so it sees only the best trials
_RANDOM_STARTUP_TRIALS = 4  # settings are random until a family has this many trials


def _optuna_distribution(options: Between | tuple[Any, ...]) -> Any:
    from optuna import distributions

    if not isinstance(options, Between):
        return distributions.CategoricalDistribution(options)
    if options._is_integer:
        return distributions.IntDistribution(int(options.low), int(options.high), options.low > 0)
    return distributions.FloatDistribution(options.low, options.high, options.low > 0)


def _is_in_space(value: Any, options: Between | tuple[Any, ...]) -> bool:
    return (
        options.low <= value <= options.high if isinstance(options, Between) else value in options
    )


def suggest_settings(space: SearchSpace, past: list[tuple[Settings, float]], seed: int) -> Settings:
    """Return settings to try next. They depend only on the arguments, so that a search can be
    reproduced and resumed."""
    import optuna

    distributions = {name: _optuna_distribution(options) for name, options in space.items()}
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)  # or Optuna announces every study
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_STARTUP_TRIALS, seed=seed)
    )
    optuna.logging.set_verbosity(verbosity)
    for settings, loss in sorted(past, key=lambda pair: pair[1])[:_MAX_HISTORY_TRIALS]:
        settings = {"log_target": False} | settings
        if np.isfinite(loss) and all(
            n in settings and _is_in_space(settings[n], o) for n, o in space.items()
        ):
            chosen = {name: settings[name] for name in space}
            study.add_trial(
                optuna.trial.create_trial(params=chosen, distributions=distributions, value=loss)
            )
    return dict(study.ask(distributions).params)
