"""`text_encoder`, with the real MiniLM. The first run downloads it."""

import shutil

import numpy as np
import polars as pl
import pytest
from frames import codes, mixed
from huggingface_hub import snapshot_download
from numpy.testing import assert_allclose

import fivefold as ff
from fivefold.runtime.pretrained import PretrainedEncoder
from fivefold.runtime.vectors import vectors_by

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
    vectors_by.cache_clear()
    again = ff.load(tmp_path / "model.ff")
    assert_allclose(again.predict_proba(new), model.predict_proba(new), atol=1e-5)
    assert (again.refit(sentences(SEEN)).predict(new) == new["y"].to_numpy()).mean() >= 0.9


def test_our_bert_agrees_with_the_published_onnx_graph(tmp_path):
    texts = ["", "A quick test.", "Ça coûte 5 € \ud83d", "word " * 400]
    ours, graph = map(PretrainedEncoder.found, (copied(tmp_path / "e"), "Xenova/all-MiniLM-L6-v2"))
    assert (ours.network, graph.network) == ("model.safetensors", "onnx/model.onnx")
    assert_allclose(vectors_by(ours)(texts), vectors_by(graph)(texts), atol=1e-3)


def test_every_family_takes_the_vectors_and_a_changed_encoder_is_refused(tmp_path):
    folder = copied(tmp_path / "encoder")
    model = fitted(folder, trials=7, families=None)
    assert "trial_failed" not in codes(model)
    (folder / "tokenizer.json").write_text("{}")
    vectors_by.cache_clear()
    with pytest.raises(ff.InputError, match="not the one that the model was fitted with"):
        model.predict(sentences(UNSEEN))
    with pytest.raises(ff.InputError, match="Cannot read the text encoder"):
        fitted(folder)


def test_an_encoder_that_cannot_serve_is_named(tmp_path):
    with pytest.raises(ff.InputError, match=r"needs tokenizer\.json"):
        fitted(tmp_path)
    with pytest.raises(ff.InputError, match="is no folder"):
        fitted(tmp_path / "absent")
    with pytest.raises(ff.InputError, match="a name or a folder"):
        fitted(np.ones(3))
    assert "no_text" in codes(ff.fit(mixed(), "y", text_encoder=MINILM, trials=1))
