"""Signatures and docstrings are those that `help` shows: `fit` gets its options on import."""

import inspect

import griffe

import fivefold


class AsImported(griffe.Extension):
    def on_package(self, *, pkg, **_):
        for name in fivefold.__all__:
            real = getattr(fivefold, name)
            if "__signature__" in getattr(real, "__dict__", ()):
                function = pkg[name].final_target
                function.parameters = parameters(real)
                function.docstring.value = real.__doc__
        for name in ("AutoClassifier", "AutoRegressor"):
            made = griffe.Function("__init__", parameters=parameters(getattr(fivefold, name)))
            pkg[name].final_target.set_member("__init__", made)


def parameters(real):
    return griffe.Parameters(
        *(
            griffe.Parameter(
                one.name,
                kind=griffe.ParameterKind[one.kind.name.lower()],
                default=None if one.default is one.empty else repr(one.default),
            )
            for one in inspect.signature(real).parameters.values()
        )
    )
