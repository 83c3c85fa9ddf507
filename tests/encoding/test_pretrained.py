"""An encoder's own settings are followed, or refused. Real ones are in tests/integration."""

import hashlib

import numpy as np
import pytest
from encoders import BIAS, BY_PLACE, WEIGHT, modules, states, unit, write_encoder
from numpy.testing import assert_allclose

from fivefold import InputError, storage
from fivefold.runtime.pretrained_encoder import PretrainedEncoder
from fivefold.runtime.text_embeddings import cached_embedder

TEXT = "Red blue green"
S = states(TEXT)
POOLING, SENTENCE = "1_Pooling/config.json", "sentence_bert_config.json"
PROMPTS, TOKENIZER = "config_sentence_transformers.json", "tokenizer_config.json"
PROMPTED = {PROMPTS: {"prompts": {"q": "ask ", "d": "red "}, "default_prompt_name": "q"}}
DENSE = {"modules.json": modules("Dense", "Normalize"), POOLING: {}, "2_Dense/config.json": {}}
CASES = [
    ({}, S.mean(0)),
    ({POOLING: {"pooling_mode": "cls"}}, S[0]),
    ({POOLING: {"pooling_mode_cls_token": True}}, S[0]),
    ({POOLING: {"pooling_mode": ["lasttoken", "max"]}}, np.r_[S[2], S.max(0)]),
    ({POOLING: {"pooling_mode": "weightedmean"}}, S[0] + 2 * S[1] + 3 * S[2]),
    (
        {POOLING: {"pooling_mode_mean_sqrt_len_tokens": True, "pooling_mode_max_tokens": True}},
        np.r_[S.max(0), S.sum(0) / 3**0.5],
    ),
    ({SENTENCE: {"max_seq_length": 2}, TOKENIZER: {"model_max_length": 9}}, S[:2].mean(0)),
    ({TOKENIZER: {"model_max_length": 1, "truncation_side": "left"}}, states("green")[0]),
    ({TOKENIZER: {"model_max_length": 1e30}, "config.json": {"max_position_embeddings": 1}}, S[0]),
    ({SENTENCE: {"do_lower_case": True}}, states(TEXT.lower()).mean(0)),
    ({"config.json": {"model_type": "roberta"}}, states(TEXT, first=2).mean(0)),
    (PROMPTED, states(f"ask {TEXT}").mean(0)),
    (PROMPTED | {POOLING: {"include_prompt": False}}, states(TEXT, first=1).mean(0)),
    (DENSE, np.tanh(WEIGHT @ S.mean(0) + BIAS)),
    (DENSE | {PROMPTS: {"truncate_dim": 2}}, np.tanh(WEIGHT @ S.mean(0) + BIAS)[:2]),
    (
        {
            "modules.json": modules("Normalize", "Dense"),
            POOLING: {},
            "3_Dense/config.json": {"activation_function": "torch.nn.modules.linear.Identity"},
        },
        WEIGHT @ unit(S.mean(0)) + BIAS,
    ),
]


@pytest.mark.parametrize(("files", "expected"), CASES)
def test_the_vector_is_the_one_that_the_files_describe(tmp_path, files, expected):
    storage.save(
        PretrainedEncoder.from_name_or_folder(write_encoder(tmp_path, files)), tmp_path / "saved"
    )
    (vector,) = cached_embedder(storage.load(tmp_path / "saved"))([TEXT])
    assert_allclose(vector, unit(expected), atol=1e-5)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({POOLING: {"pooling_mode": "median"}}, "median"),
        (DENSE | {"modules.json": modules("LayerNorm")}, "LayerNorm"),
        (DENSE | {"2_Dense/config.json": {"use_residual": True}}, "use_residual"),
        (DENSE | {"2_Dense/config.json": {"activation_function": "own.Tanh"}}, "own.Tanh"),
        ({"modules.json": modules("Dense"), POOLING: {}}, "without model.safetensors"),
        ({"modules.json": modules()}, "1_Pooling"),
        ({"modules.json": [one | {"path": one["path"] and ".."} for one in modules()]}, "outside"),
        ({SENTENCE: {"transformer_task": "fill-mask"}}, "fill-mask"),
        ({PROMPTS: {"model_type": "CrossEncoder"}}, "CrossEncoder"),
    ],
)
def test_what_cannot_be_followed_is_refused(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        PretrainedEncoder.from_name_or_folder(write_encoder(tmp_path, files))


def test_an_unknown_input_is_not_filled_with_zeros(tmp_path):
    with pytest.raises(InputError, match="task_id"):
        PretrainedEncoder.from_name_or_folder(write_encoder(tmp_path, places="task_id"))


@pytest.mark.parametrize("name", ["model.onnx_data", "2_Dense/model.safetensors", SENTENCE])
def test_every_file_that_shapes_the_vectors_is_checksummed(tmp_path, name):
    encoder = PretrainedEncoder.from_name_or_folder(write_encoder(tmp_path, DENSE))
    with open(tmp_path / name, "ab") as file:
        file.write(b"{}")
    with pytest.raises(InputError, match="not the one that the model was fitted with"):
        encoder.load_tokenizer_and_embedder()


def test_a_model_of_format_2_gets_the_vectors_that_it_was_trained_on(tmp_path):
    """They were mean-pooled, with every token at place 0, whatever the settings said."""
    write_encoder(tmp_path, DENSE | PROMPTED | {POOLING: {"pooling_mode": "max"}})
    checked = b"".join(
        (tmp_path / n).read_bytes() for n in ("model.onnx", "tokenizer.json", POOLING)
    )
    encoder = PretrainedEncoder(
        str(tmp_path), None, "model.onnx", hashlib.sha256(checked).hexdigest()
    )
    expected = (S - BY_PLACE[:3] + BY_PLACE[0]).mean(0)
    assert_allclose(cached_embedder(encoder)([TEXT])[0], unit(expected), atol=1e-5)
