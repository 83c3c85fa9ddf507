"""A pretrained text encoder: where its files are, and the check that they have not changed."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, require
from fivefold.runtime.bert import Bert

_NETWORKS = "onnx/model.onnx", "model.onnx", "model.safetensors"  # the first that is there is used
_TOKENIZER, _CONFIG, _POOLING = "tokenizer.json", "config.json", "1_Pooling/config.json"
_MOST_TOKENS = 256  # of a text; encoders of sentences are trained on no more


@dataclass(frozen=True)
class PretrainedEncoder:
    """What a saved model knows of one. `name` is a folder, or has a `revision` on the hub."""

    name: str
    revision: str | None
    network: str  # the file's place in the folder
    checksum: str
    files: tuple[str, ...] | None = None  # its settings and other weights, if any count

    @classmethod
    def found(cls, given: str | os.PathLike[str]) -> "PretrainedEncoder":
        local = Path(given).expanduser().is_dir()
        name = str(Path(given).expanduser().resolve() if local else given)
        for network in _NETWORKS:
            folder = Path(name) if local else _downloaded(name, None, network)
            if (folder / network).is_file() and (folder / _TOKENIZER).is_file():
                return cls(name, None if local else folder.name, network, _digest(folder, network))
        raise InputError(
            f"The text encoder {name} needs {_TOKENIZER} and one of {', '.join(_NETWORKS)}."
        )

    def opened(self) -> tuple[Callable[[str], list[int]], Callable[[Array], Array]]:
        """A function from a text to its tokens, and one from [texts, length] tokens to vectors."""
        name, network = self.name, self.network
        folder = _downloaded(name, self.revision, network) if self.revision else Path(name)
        if _digest(folder, network) != self.checksum:
            raise InputError(
                f"The text encoder {name} is missing, or is not the one that the model was fitted "
                "with. Put that one back, or fit again."
            )
        tokenizers, pooling = require("tokenizers", "text"), folder / _POOLING
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(folder / _TOKENIZER))
            states = _onnx(folder / network) if network.endswith("onnx") else _bert(folder, network)
            first = pooling.is_file() and _settings(pooling).get("pooling_mode_cls_token")
        except InputError:
            raise
        except Exception as error:  # each library has its own, for a damaged file
            raise InputError(f"Cannot read the text encoder {name}: {error}") from None
        tokenizer.padding, tokenizer.truncation = (
            None,
            tokenizers.Truncation(max_length=_MOST_TOKENS),
        )
        compiled = tokenizer.compile()

        def vectors(tokens: Array) -> Array:
            pooled = states(tokens)
            if pooled.ndim == 3:
                pooled = pooled[:, 0] if first else pooled.mean(axis=1)
            return pooled / np.linalg.norm(pooled, axis=1, keepdims=True).clip(1e-12)

        return lambda text: list(compiled.encode(text).ids) or [0], vectors


def _downloaded(name: str, revision: str | None, network: str) -> Path:
    hub, files = require("huggingface_hub", "text"), [_TOKENIZER, _CONFIG, _POOLING, network]
    try:
        return Path(hub.snapshot_download(name, revision=revision, allow_patterns=files))
    except (OSError, ValueError) as error:
        raise InputError(
            f"The text encoder {name} is no folder, and could not be had from the Hugging Face "
            f"hub: {str(error).splitlines()[0]}"
        ) from None


def _digest(folder: Path, network: str) -> str:
    digest = hashlib.sha256()
    for path in (folder / name for name in (network, _TOKENIZER, _POOLING)):
        digest.update(path.read_bytes() if path.is_file() else b"")
    return digest.hexdigest()


def _settings(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _onnx(path: Path) -> Callable[[Array], Array]:
    runtime = require("onnxruntime", "text")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # batches are spread over the threads instead
    session = runtime.InferenceSession(path, options)

    def states(tokens: Array) -> Array:
        given = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
        inputs = {i.name: given.get(i.name, np.zeros_like(tokens)) for i in session.get_inputs()}
        return session.run(None, inputs)[0]

    return states


def _bert(folder: Path, network: str) -> Bert:
    config = _settings(folder / _CONFIG)
    if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
        raise InputError(
            f"A text encoder of the type {config.get('model_type')} must come as {_NETWORKS[0]}. "
            "Only BERT is run from its weights alone."
        )
    stored = require("safetensors.numpy", "text").load_file(folder / network)
    weights = {name.removeprefix("bert."): w.astype(np.float32) for name, w in stored.items()}
    sizes = config["num_hidden_layers"], config["num_attention_heads"], config["layer_norm_eps"]
    return Bert(weights, *sizes)
