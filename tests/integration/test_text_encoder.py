"""`text_encoder`, with the real MiniLM. The first run downloads it."""

import json
import os
import re
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import polars as pl
import pytest
from encoders import states, unit, write_encoder
from frames import codes, mixed
from huggingface_hub import snapshot_download
from numpy.testing import assert_allclose

import fivefold as ff
from fivefold.runtime.pretrained_encoder import PretrainedEncoder
from fivefold.runtime.text_embeddings import cached_embedder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SEEN = {
    "animal": "dog cat horse cow sheep lion tiger rabbit mouse bear wolf goat",
    "tool": "hammer drill wrench pliers chisel screwdriver shovel rake clamp mallet axe crowbar",
}
UNSEEN = {
    "animal": "zebra giraffe donkey leopard otter",
    "tool": "spanner hacksaw trowel lathe vise",
}
PHRASES = "we saw the {} today", "the {} was in the yard", "look at that {} there", "a big {} here"


def sentences(words):
    rows = [(p.format(w), y) for y, each in words.items() for w in each.split() for p in PHRASES]
    return pl.DataFrame(rows, ["note", "y"], orient="row")


def fitted(encoder, **options):
    options = {"trials": 2, "families": "linear", "folds": 3} | options
    return ff.fit(sentences(SEEN), "y", text_encoder=encoder, **options)


def copied(folder):
    files = ["tokenizer.json", "config.json", "model.safetensors"]
    source = snapshot_download(MINILM, allow_patterns=files)
    folder.mkdir()
    for name in files:
        shutil.copy(f"{source}/{name}", folder)
    return folder


def test_words_that_training_never_saw_are_understood_and_the_file_holds_no_weights(tmp_path):
    new, model = sentences(UNSEEN), fitted(MINILM)
    assert (model.predict(new) == new["y"].to_numpy()).mean() >= 0.9
    assert (fitted(None).predict(new) == new["y"].to_numpy()).mean() < 0.8
    model.save(tmp_path / "model.ff")
    assert (tmp_path / "model.ff").stat().st_size < 5e6
    cached_embedder.cache_clear()
    again = ff.load(tmp_path / "model.ff")
    assert_allclose(again.predict_proba(new), model.predict_proba(new), atol=1e-5)
    assert (again.refit(sentences(SEEN)).predict(new) == new["y"].to_numpy()).mean() >= 0.9


def test_our_bert_agrees_with_the_published_onnx_graph(tmp_path):
    texts = ["", "A quick test.", "Ça coûte 5 € \ud83d", "word " * 250]
    ours, graph = map(
        PretrainedEncoder.from_name_or_folder, (copied(tmp_path / "e"), "Xenova/all-MiniLM-L6-v2")
    )
    assert (ours.network, graph.network) == ("model.safetensors", "onnx/model.onnx")
    assert_allclose(cached_embedder(ours)(texts), cached_embedder(graph)(texts), atol=1e-3)


def test_every_family_takes_the_vectors_and_a_changed_encoder_is_refused(tmp_path):
    folder = copied(tmp_path / "encoder")
    model = fitted(folder, trials=7, families=None)
    assert "trial_failed" not in codes(model)
    (folder / "tokenizer.json").write_text("{}")
    cached_embedder.cache_clear()
    with pytest.raises(ff.InputError, match="not the one that the model was fitted with"):
        model.predict(sentences(UNSEEN))
    with pytest.raises(ff.InputError, match="Cannot read the text encoder"):
        fitted(folder)


def test_an_encoder_that_cannot_serve_is_named(tmp_path):
    with pytest.raises(ff.InputError, match=r"needs tokenizer\.json"):
        fitted(tmp_path)
    with pytest.raises(ff.InputError, match="is not a folder"):
        fitted(tmp_path / "absent")
    with pytest.raises(ff.InputError, match="a name or a folder"):
        fitted(np.ones(3))
    assert "no_text" in codes(ff.fit(mixed(), "y", text_encoder=MINILM, trials=1))


def test_a_bert_with_tensorflows_names_for_its_weights_runs():
    """The numbers are those of sentence-transformers 6.3."""
    expected = [0.01466, 0.02338, 0.01566, 0.02427]
    encoder = PretrainedEncoder.from_name_or_folder("google-bert/bert-base-cased")
    assert_allclose(
        cached_embedder(encoder)(["A Quick TEST of Paris."])[0, :4], expected, atol=2e-4
    )


def test_mlflows_requirements_name_the_extra(tmp_path):
    ff.mlflow.save_model(fitted(MINILM, trials=1), tmp_path)
    assert "fivefold[mlflow,text]" in (tmp_path / "requirements.txt").read_text()


def test_a_cached_encoder_serves_when_the_proxy_refuses(tmp_path):
    """The cache is laid out as the hub's library does it: each file is a link to a blob."""
    cached, commit, refused = tmp_path / "models--own--tiny", "0" * 40, []
    snapshot = write_encoder(cached / "snapshots" / commit)
    for folder in ("blobs", "refs"):
        (cached / folder).mkdir()
    (cached / "refs/main").write_text(commit)
    for number, file in enumerate(list(snapshot.iterdir())):
        file.rename(cached / f"blobs/{number}")
        file.symlink_to(f"../../blobs/{number}")

    class Proxy(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            refused.append(self.path)
            self.send_error(407)

    code = (
        "from fivefold.runtime.text_embeddings import PretrainedEncoder, cached_embedder\n"
        "print(cached_embedder(PretrainedEncoder.from_name_or_folder('own/tiny'))(['red "
        "blue'])[0].tolist())\nPretrainedEncoder.from_name_or_folder('own/absent')"
    )
    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        Thread(target=proxy.serve_forever, daemon=True).start()
        environment = {
            k: v for k, v in os.environ.items() if not re.search("(?i)proxy|^HF_", k)
        } | {
            "HTTPS_PROXY": f"http://127.0.0.1:{proxy.server_port}",
            "HF_ENDPOINT": f"https://127.0.0.1:{proxy.server_port}",
            "HF_HUB_CACHE": str(tmp_path),
        }
        done = subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, text=True
        )
        proxy.shutdown()
    assert refused and done.stdout, done.stderr
    assert_allclose(json.loads(done.stdout), unit(states("red blue").mean(axis=0)), atol=1e-5)
    assert re.search("InputError: .*own/absent.*407", done.stderr)
