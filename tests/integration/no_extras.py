"""With no extra installed, the main job runs and whatever needs one names it in a line."""

import os
import sys
import tomllib
from importlib.machinery import PathFinder
from pathlib import Path
from tempfile import TemporaryDirectory

PYPROJECT = Path(__file__).resolve().parents[2] / "pyproject.toml"
ABSENT = """chronos dask distributed fastapi gymnasium huggingface_hub mlflow onnx onnxruntime
pandas duckdb psycopg pyreadstat safetensors skops sqlalchemy sympy tokenizers torch uvicorn"""


class Absent(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in ABSENT.split() else super().find_spec(name, path, target)


def main():
    from sklearn.linear_model import LogisticRegression

    import fivefold as ff
    from fivefold.serving import serve

    def fit(**options):
        return ff.fit(ff.example_table(), "species", **{"trials": 1, "folds": 2} | options)

    fit().save("model.ff")
    model = ff.load("model.ff")
    model.report("report.html")
    assert "Gentoo" in model.predict(ff.example_table())

    days = "".join(f"2024-12-{day},{day % 7}\n" for day in range(10, 30))
    Path("t.csv").write_text("t,y\n" + days)
    quick = {"time": "t", "horizon": 2, "trials": 1, "families": "ets"}
    assert len(ff.forecast("t.csv", "y", holidays="US-CA", **quick).predict()) == 2

    Path("empty.db").touch()
    Path("table.sav").write_bytes(b"$FL2@(#) SPSS DATA FILE".ljust(200, b"\0"))
    symbolic = ff.Learner(optimizer=ff.optimizers.LBFGS(), gradient="symbolic")
    uses = {
        "dask": lambda: fit(scheduler="inproc://nowhere"),
        "mlflow": lambda: ff.mlflow.save_model(model, "folder"),
        "onnx": lambda: model.export("model.onnx"),
        "pretrained": lambda: ff.forecast("t.csv", "y", time="t", horizon=1, pretrained="a/b"),
        "rl": lambda: ff.learn_policy("CartPole-v1"),
        "serve": lambda: serve(Path("model.ff"), ff.load, "127.0.0.1", 0, print),
        "skops": lambda: fit(families=LogisticRegression()).save("own.ff"),
        "sql": lambda: ff.read_table("sqlite:///empty.db", query="select 1"),
        "stats": lambda: ff.read_table("table.sav"),
        "symbolic": lambda: symbolic.fit([[0], [1]], [0, 1]),
        "text": lambda: fit(text_encoder="some/encoder", kinds={"island": "text"}),
    }
    project = tomllib.loads(PYPROJECT.read_text())["project"]
    assert uses.keys() == project["optional-dependencies"].keys() - {"bench", "dev", "docs"}
    for extra, use in uses.items():
        try:
            use()
        except ff.InputError as error:
            assert f"[{extra}]" in str(error) and "\n" not in str(error), error
        else:
            raise AssertionError(f"{extra} was not asked for")


if __name__ == "__main__":
    sys.meta_path[sys.meta_path.index(PathFinder)] = Absent
    os.environ["HF_HUB_OFFLINE"] = "1"
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
