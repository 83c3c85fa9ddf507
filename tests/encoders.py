"""A text encoder small enough to check by hand: a token's vector is its word's plus its place's."""

import json

import numpy as np
import onnx
from safetensors.numpy import save_file

WORDS = "[UNK] red green blue ask Red".split()  # noqa: SIM905
rng = np.random.default_rng(0)
BY_WORD, BY_PLACE = (rng.standard_normal((n, 3), np.float32) for n in (len(WORDS), 300))
WEIGHT, BIAS = rng.standard_normal((4, 3), np.float32), rng.standard_normal(4, np.float32)


def modules(*kinds):
    return [
        {"path": f"{j}_{kind}" if j else "", "type": f"sentence_transformers.models.{kind}"}
        for j, kind in enumerate(("Transformer", "Pooling", *kinds))
    ]


def write_encoder(folder, files=None, places="position_ids"):
    """`files` are further JSON files. The graph's weights lie beside it."""
    model = {"type": "WordLevel", "unk_token": "[UNK]"}
    model["vocab"] = {word: number for number, word in enumerate(WORDS)}
    tokenizer = {"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    for name, content in ({"tokenizer.json": tokenizer} | (files or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
        if "Dense" in name:
            weights = {"linear.weight": WEIGHT, "linear.bias": BIAS}
            save_file(weights, (folder / name).with_name("model.safetensors"))
    graph = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21]>
        encoder (int64[n, m] input_ids, int32[n, m] {places}) => (float[n, m, 3] states) {{
            words = Gather(by_word, input_ids)
            places = Gather(by_place, {places})
            states = Add(words, places)
        }}""")
    for name, weight in {"by_word": BY_WORD, "by_place": BY_PLACE}.items():
        graph.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    outside = {"save_as_external_data": True, "location": "model.onnx_data", "size_threshold": 0}
    onnx.save(graph, folder / "model.onnx", **outside)
    return folder


def states(text, first=0):
    tokens = [WORDS.index(word) for word in text.split()]
    return BY_WORD[tokens] + BY_PLACE[first : first + len(tokens)]


def unit(vector):
    return vector / np.linalg.norm(vector)
