"""Finds, verifies and loads a pretrained text encoder."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, MissingExtraError, import_optional
from fivefold.runtime.bert import Bert
from fivefold.runtime.hub_download import checksum_of_files, download_files
from fivefold.runtime.text_encoder_settings import (
    ACTIVATIONS,
    CONFIG_FILE,
    DENSE_WEIGHTS_FILE,
    POOLING_FILE,
    POOLING_FUNCTIONS,
    SETTINGS_FILES,
    TOKENIZER_FILE,
    EncoderSettings,
    PostPoolingLayer,
    read_json_or_empty,
)
from fivefold.storage import stored

_NETWORK_FILES = "onnx/model.onnx", "model.onnx", "model.safetensors"  # tried in this order


@stored("PretrainedEncoder", "name revision network checksum files")
@dataclass(frozen=True)
class PretrainedEncoder:
    """A saved model's reference to a pretrained text encoder, with a checksum of the encoder's
    files."""

    name: str  # a local folder, or a name on the Hugging Face hub
    revision: str | None  # the revision on the hub; None for a local folder
    network: str  # the path of the network's file within the folder
    checksum: str
    files: tuple[str, ...] | None = None  # settings and extra weights; None for basic settings

    @classmethod
    def from_name_or_folder(cls, given: str | os.PathLike[str]) -> "PretrainedEncoder":
        local = Path(given).expanduser().is_dir()
        name = str(Path(given).expanduser().resolve() if local else given)
        folder = (
            Path(name)
            if local
            else _download_encoder_files(name, None, [POOLING_FILE, *SETTINGS_FILES])
        )
        revision = None if local else folder.name
        fetch = partial(_find_or_download_folder, name, revision)
        network = next((one for one in _NETWORK_FILES if (fetch([one]) / one).is_file()), None)
        if not network or not (folder / TOKENIZER_FILE).is_file():
            choices = ", ".join(_NETWORK_FILES)
            raise InputError(
                f"The text encoder {name} needs {TOKENIZER_FILE} and one of {choices}."
            )
        with _translate_read_errors(name):
            settings = EncoderSettings.read(folder, network, fetch)
            files = (
                None
                if settings == EncoderSettings.defaults_for_folder(folder)
                else settings.required_files
            )
            return cls(name, revision, network, _encoder_checksum(folder, network, files), files)

    def load_tokenizer_and_embedder(
        self,
    ) -> tuple[Callable[[str], list[int]], Callable[[Array], Array]]:
        """Loads the encoder and returns two functions. One maps a text to its tokens, and the other
        maps tokens, [texts, length], to vectors."""
        name, network, files = self.name, self.network, self.files
        folder = _find_or_download_folder(
            name, self.revision, [CONFIG_FILE, POOLING_FILE, network, *(files or ())]
        )
        if _encoder_checksum(folder, network, files) != self.checksum:
            raise InputError(
                f"The text encoder {name} is missing, or is not the one that the model was fitted "
                "with. Restore the original encoder, or fit again."
            )
        with _translate_read_errors(name):
            if files is None:
                settings = EncoderSettings.defaults_for_folder(folder)
            else:
                settings = EncoderSettings.read(folder, network, fetch=lambda _: None)
            tokens, skipped = _load_tokenizer_and_prompt_length(folder, settings)
            vectors = _load_embedding_function(folder, network, settings, skipped)
            vectors(np.array([tokens("a")]))  # a missing weight only fails when it is used
        return tokens, vectors


@contextmanager
def _translate_read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except MissingExtraError:
        raise
    except Exception as error:  # each library raises a different error for a damaged file
        cause = f"it lacks {error}." if isinstance(error, KeyError) else error
        raise InputError(f"Cannot read the text encoder {name}: {cause}") from None


def _find_or_download_folder(name: str, revision: str | None, files: Sequence[str]) -> Path:
    return _download_encoder_files(name, revision, files) if revision else Path(name)


def _download_encoder_files(name: str, revision: str | None, files: Sequence[str]) -> Path:
    """Downloads the tokenizer and whichever of `files` exist, and returns their folder in the hub's
    cache."""
    files = [TOKENIZER_FILE, *files]  # huggingface_hub warns if no file matches
    return download_files(f"The text encoder {name}", name, revision, files, "text")


def _encoder_checksum(folder: Path, network: str, files: Sequence[str] | None) -> str:
    return checksum_of_files(folder, (network, TOKENIZER_FILE, POOLING_FILE, *(files or ())))


def _load_tokenizer_and_prompt_length(
    folder: Path, settings: EncoderSettings
) -> tuple[Callable[[str], list[int]], int]:
    """Returns a function from a text to its tokens, and the number of leading prompt tokens that
    pooling skips."""
    tokenizers = import_optional("tokenizers", "text")
    saved = read_json_or_empty(folder / TOKENIZER_FILE)
    if settings.normalizer_json:
        saved["normalizer"] = json.loads(settings.normalizer_json)
    cut = {
        "max_length": settings.max_tokens,
        "direction": settings.truncation_side.title(),
        "stride": 0,
    }
    saved |= {"padding": None, "truncation": cut | {"strategy": "LongestFirst"}}
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(saved))
    # Chronos needs a release of tokenizers before 1.0, and those have no `compile` step.
    compiled = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

    def tokens(text: str) -> list[int]:
        return list(compiled.encode(settings.prompt + text).ids) or [0]

    special = {token["id"] for token in saved.get("added_tokens", ()) if token["special"]}
    prompt = tokens("")
    return tokens, 0 if settings.pools_prompt else len(prompt) - (prompt[-1] in special)


def _load_embedding_function(
    folder: Path, network: str, settings: EncoderSettings, skipped: int
) -> Callable[[Array], Array]:
    states = (
        _load_onnx_network(folder / network, settings)
        if ".onnx" in network
        else _load_bert(folder, network)
    )
    layers = [_load_post_pooling_layer(folder, layer) for layer in settings.post_pooling_layers]

    def vectors(tokens: Array) -> Array:
        hidden = states(tokens)
        if hidden.ndim == 3:
            start = min(skipped, hidden.shape[1] - 1)
            positions = np.arange(start, hidden.shape[1]) + 1
            hidden = np.hstack(
                [
                    POOLING_FUNCTIONS[one](hidden[:, start:], positions)
                    for one in settings.pooling_modes
                ]
            )
            for layer in layers:
                hidden = layer(hidden)
        elif layers or skipped:
            raise InputError("its graph gives no vector for each token, which its modules need.")
        return _to_unit_length(hidden[:, : settings.truncate_dim])

    return vectors


def _to_unit_length(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def _load_post_pooling_layer(folder: Path, layer: PostPoolingLayer) -> Callable[[Array], Array]:
    if not layer.activation:
        return _to_unit_length
    stored = _load_weights(folder / layer.folder / DENSE_WEIGHTS_FILE)
    activation = ACTIVATIONS[layer.activation]
    return lambda x: activation(x @ stored["linear.weight"].T + stored.get("linear.bias", 0))


def _load_weights(path: Path) -> dict[str, Array]:
    stored = import_optional("safetensors.numpy", "text").load_file(path)
    return {name: weight.astype(np.float32) for name, weight in stored.items()}


def _load_onnx_network(path: Path, settings: EncoderSettings) -> Callable[[Array], Array]:
    runtime = import_optional("onnxruntime", "text")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # batches are spread over the threads instead
    session = runtime.InferenceSession(path, options)
    types = {
        one.name: np.int32 if "int32" in one.type else np.int64 for one in session.get_inputs()
    }
    output = session.get_outputs()[settings.onnx_output_index].name

    def states(tokens: Array) -> Array:
        zeros = np.zeros_like(tokens)
        given = {"input_ids": tokens, "attention_mask": zeros + 1}
        if settings.first_position_id is not None:
            given["position_ids"] = zeros + settings.first_position_id + np.arange(tokens.shape[1])
        inputs = {name: given.get(name, zeros).astype(kind) for name, kind in types.items()}
        return session.run([output], inputs)[0]

    return states


def _load_bert(folder: Path, network: str) -> Bert:
    config = read_json_or_empty(folder / CONFIG_FILE)
    if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
        raise InputError(
            f"an encoder of type {config.get('model_type')} must come as {_NETWORK_FILES[0]}. "
            "Only BERT is run from its weights alone."
        )
    weights = {  # the earliest BERT checkpoints use TensorFlow's names
        name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): weight
        for name, weight in _load_weights(folder / network).items()
    }
    sizes = config["num_hidden_layers"], config["num_attention_heads"]
    return Bert(weights, *sizes, config.get("layer_norm_eps", 1e-12))
