"""Reads a pretrained text encoder's configuration files, as sentence-transformers reads them."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import scipy

from fivefold.arrays import Array
from fivefold.errors import InputError, import_optional

TOKENIZER_FILE = "tokenizer.json"
CONFIG_FILE = "config.json"
POOLING_FILE = "1_Pooling/config.json"
_MODULES_FILE = "modules.json"
_TOKENIZER_CONFIG_FILE = "tokenizer_config.json"
_SENTENCE_CONFIG_FILE = "sentence_bert_config.json"
_PROMPTS_FILE = "config_sentence_transformers.json"
SETTINGS_FILES = (
    CONFIG_FILE,
    _MODULES_FILE,
    _TOKENIZER_CONFIG_FILE,
    _SENTENCE_CONFIG_FILE,
    _PROMPTS_FILE,
)
DENSE_WEIGHTS_FILE = "model.safetensors"
_DEFAULT_MAX_TOKENS = 256  # for each text, if the encoder's files give no limit
_POOLED_OUTPUT_NAME = "sentence_embedding"

# Each maps token vectors, [texts, tokens, width], and token positions (from 1) to [texts, width].
POOLING_FUNCTIONS: dict[str, Callable[[Array, Array], Array]] = {
    "cls": lambda states, _: states[:, 0],
    "max": lambda states, _: states.max(axis=1),
    "mean": lambda states, _: states.mean(axis=1),
    "mean_sqrt_len_tokens": lambda states, _: states.sum(axis=1) / states.shape[1] ** 0.5,
    "weightedmean": lambda states, positions: np.average(states, axis=1, weights=positions),
    "lasttoken": lambda states, _: states[:, -1],
}
_LEGACY_POOLING_KEY_SUFFIXES = (
    "cls_token max_tokens mean_tokens mean_sqrt_len_tokens weightedmean_tokens lasttoken"
)
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "ReLU": lambda x: x.clip(0),
    "Sigmoid": lambda x: scipy.special.expit(x),
    "GELU": lambda x: x / 2 * (1 + scipy.special.erf(x / 2**0.5)),
}
# These settings are supported only at these values, or when switched off.
_SUPPORTED_SETTING_VALUES = {
    "model_type": "SentenceTransformer",
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
    "unpad_inputs": True,
}
_SUPPORTED_LAYER_SETTINGS = {
    "module_input_name": _POOLED_OUTPUT_NAME,
    "module_output_name": _POOLED_OUTPUT_NAME,
}
# These model types number positions after the padding token's id, so their position ids start at 2.
_MODELS_WITH_POSITION_OFFSET = "roberta", "xlm-roberta", "camembert", "mpnet"
_SUPPORTED_ONNX_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids"}


@dataclass(frozen=True)
class PostPoolingLayer:
    """A step after the pooling: a dense layer or, if `activation` is None, scaling to length 1."""

    folder: str
    activation: str | None = None


@dataclass(frozen=True)
class EncoderSettings:
    """How a pretrained text encoder tokenises a text and pools the tokens into one vector."""

    pooling_modes: tuple[str, ...] = ("mean",)  # the results of several modes are concatenated
    post_pooling_layers: tuple[PostPoolingLayer, ...] = ()
    truncate_dim: int | None = None  # the vector is truncated to this length
    max_tokens: int = _DEFAULT_MAX_TOKENS
    truncation_side: str = "right"  # the end from which a long text is truncated
    prompt: str = ""
    pools_prompt: bool = True  # whether the prompt's tokens are included in the pooling
    normalizer_json: str | None = None  # JSON that replaces the normalizer in the tokenizer's file
    onnx_output_index: int = 0  # which output of the ONNX graph is used
    first_position_id: int | None = None  # the first position id, if the ONNX graph takes any
    external_weight_files: tuple[str, ...] = ()
    module_files: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def defaults_for_folder(cls, folder: Path) -> "EncoderSettings":
        """Returns the settings of an encoder for which the saved model lists no settings files."""
        first = read_json_or_empty(folder / POOLING_FILE).get("pooling_mode_cls_token")
        return cls(pooling_modes=("cls" if first else "mean",))

    @classmethod
    def read(
        cls, folder: Path, network: str, fetch: Callable[[Sequence[str]], Any]
    ) -> "EncoderSettings":
        """Reads the settings in `folder`, and raises `InputError` for any that are not supported.

        `fetch` downloads further files into the folder.
        """
        config = read_json_or_empty(folder / CONFIG_FILE)
        prompts = read_json_or_empty(folder / _PROMPTS_FILE)
        _refuse_unsupported_settings(
            {"model_type": prompts.get("model_type")}, _SUPPORTED_SETTING_VALUES
        )
        prompt = prompts.get("prompts", {}).get(prompts.get("default_prompt_name")) or ""
        settings = cls(
            prompt=prompt,
            truncate_dim=prompts.get("truncate_dim"),
            **_read_tokenizer_settings(folder, config),
            **_read_module_settings(folder, config, fetch),
        )
        if network.endswith(".onnx"):
            settings = replace(settings, **_read_onnx_settings(folder, network, config))
            fetch(settings.external_weight_files)
        else:
            unusual = {key: config.get(key) for key in ("position_embedding_type", "is_decoder")}
            _refuse_unsupported_settings(unusual, {"position_embedding_type": "absolute"})
        return settings if prompt else replace(settings, pools_prompt=True)

    @property
    def required_files(self) -> tuple[str, ...]:
        return *SETTINGS_FILES, *self.module_files, *self.external_weight_files


def read_json_or_empty(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _refuse_unsupported_settings(settings: dict[str, Any], supported: dict[str, Any]) -> None:
    for key, value in settings.items():
        if value and value != supported.get(key):
            raise _unsupported_error(f"the setting {key}={value!r:.80}")


def _unsupported_error(what: str) -> InputError:
    return InputError(f"it has {what}, which fivefold cannot run. Choose another encoder.")


def _safe_relative_path(*parts: str) -> str:
    """Joins parts of a path that the encoder's settings give, and refuses a path that leads outside
    the encoder's folder."""
    path = PurePosixPath(*(part.replace("\\", "/") for part in parts))
    if path.is_absolute() or ".." in path.parts or ":" in str(path):
        raise InputError(f"it names a file outside its folder, {str(path)!r}.")
    return str(path)


def _read_tokenizer_settings(folder: Path, config: dict[str, Any]) -> dict[str, Any]:
    tokenizer_config = read_json_or_empty(folder / _TOKENIZER_CONFIG_FILE)
    sentence = read_json_or_empty(folder / _SENTENCE_CONFIG_FILE)
    max_tokens, lower = sentence.pop("max_seq_length", None), sentence.pop("do_lower_case", False)
    _refuse_unsupported_settings(sentence, _SUPPORTED_SETTING_VALUES)
    if not max_tokens:
        stated = tokenizer_config.get("model_max_length")
        positions = config.get("max_position_embeddings")
        positions = positions and positions - _first_position_id(config)
        max_tokens = min(filter(None, [stated or _DEFAULT_MAX_TOKENS, positions]))
    normalizer = saved = read_json_or_empty(folder / TOKENIZER_FILE).get("normalizer")
    if saved and saved["type"] == "BertNormalizer":
        normalizer = saved | {
            "lowercase": tokenizer_config.get("do_lower_case", saved["lowercase"])
        }
    if lower:
        steps = [{"type": "Lowercase"}, *filter(None, [normalizer])]
        normalizer = {"type": "Sequence", "normalizers": steps}
    return {
        # Tokenizer files give 1e30 for an unknown limit.
        "max_tokens": int(max_tokens) if max_tokens < 2**31 else _DEFAULT_MAX_TOKENS,
        "truncation_side": tokenizer_config.get("truncation_side", "right"),
        "normalizer_json": None if normalizer == saved else json.dumps(normalizer),
    }


def _first_position_id(config: dict[str, Any]) -> int:
    return 2 if config.get("model_type") in _MODELS_WITH_POSITION_OFFSET else 0


def _read_module_settings(
    folder: Path, config: dict[str, Any], fetch: Callable[[Sequence[str]], Any]
) -> dict[str, Any]:
    if not (modules := read_json_or_empty(folder / _MODULES_FILE)):
        generates = (config.get("architectures") or [""])[0].endswith("ForCausalLM")
        if generates and config.get("is_causal", True) and not (folder / POOLING_FILE).is_file():
            return {"pooling_modes": ("lasttoken",)}
        return _pooling_settings(read_json_or_empty(folder / POOLING_FILE))
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    allowed = [["Transformer"], ["Pooling"], *[["Dense", "Normalize"]] * len(modules)]
    for module, kind, choices in zip(modules, kinds, allowed, strict=False):
        if kind not in choices or not module["type"].startswith("sentence_transformers."):
            raise _unsupported_error(f"the module {module['type']}")
    if modules[0]["path"] or len(modules) < 2:
        raise _unsupported_error("no pooling, or its network in a subfolder")
    subfolders = [_safe_relative_path(module["path"]) for module in modules[1:]]
    files = [
        f"{subfolder}/{name}"
        for subfolder in subfolders
        for name in (CONFIG_FILE, DENSE_WEIGHTS_FILE)
    ]
    fetch(files)
    layers = [
        _read_post_pooling_layer(folder, *each)
        for each in zip(subfolders[1:], kinds[2:], strict=True)
    ]
    while layers and not layers[-1].activation:  # every vector is normalised at the end anyway
        layers.pop()
    pooling = _pooling_settings(json.loads((folder / subfolders[0] / CONFIG_FILE).read_bytes()))
    return pooling | {"post_pooling_layers": tuple(layers), "module_files": tuple(files)}


def _pooling_settings(config: dict[str, Any]) -> dict[str, Any]:
    spellings = zip(POOLING_FUNCTIONS, _LEGACY_POOLING_KEY_SUFFIXES.split(), strict=True)
    flagged = [mode for mode, old in spellings if config.get(f"pooling_mode_{old}")]
    given = config.get("pooling_mode") or flagged or "mean"
    modes = (given,) if isinstance(given, str) else tuple(given)
    if unknown := set(modes) - POOLING_FUNCTIONS.keys():
        raise _unsupported_error(f"the pooling {min(unknown)!r}")
    return {"pooling_modes": modes, "pools_prompt": config.get("include_prompt", True)}


def _read_post_pooling_layer(folder: Path, subfolder: str, kind: str) -> PostPoolingLayer:
    config = read_json_or_empty(folder / subfolder / CONFIG_FILE)
    activation = config.pop("activation_function", "torch.nn.Tanh")
    sizes = "in_features", "out_features", "bias"  # the weights file already gives these
    _refuse_unsupported_settings(
        {key: config[key] for key in config.keys() - sizes}, _SUPPORTED_LAYER_SETTINGS
    )
    if kind == "Normalize":
        return PostPoolingLayer(subfolder)
    name = activation.rpartition(".")[2]
    if name not in ACTIVATIONS or not activation.startswith("torch."):
        raise _unsupported_error(f"the activation {activation}")
    if not (folder / subfolder / DENSE_WEIGHTS_FILE).is_file():
        raise _unsupported_error(f"a dense layer without {DENSE_WEIGHTS_FILE}")
    return PostPoolingLayer(subfolder, name)


def _read_onnx_settings(folder: Path, network: str, config: dict[str, Any]) -> dict[str, Any]:
    onnx = import_optional("onnx", "text")
    model = onnx.load(folder / network, load_external_data=False)
    inputs = {one.name for one in model.graph.input} - {w.name for w in model.graph.initializer}
    if unknown := inputs - _SUPPORTED_ONNX_INPUTS:
        raise _unsupported_error(f"the input {min(unknown)}")
    outputs = [one.name for one in model.graph.output]
    has_modules = (folder / _MODULES_FILE).is_file()  # if not, the graph itself may do the pooling
    wanted = "token_embeddings" if has_modules else _POOLED_OUTPUT_NAME, "last_hidden_state"
    beside = str(PurePosixPath(network).parent)
    return {
        "onnx_output_index": next((outputs.index(name) for name in wanted if name in outputs), 0),
        "first_position_id": _first_position_id(config) if "position_ids" in inputs else None,
        "external_weight_files": tuple(
            sorted({_safe_relative_path(beside, one) for one in _external_weight_files(model)})
        ),
    }


def _external_weight_files(part: Any) -> Iterator[str]:
    """Yields the external files that hold an ONNX graph's tensors, searching nested graphs too."""
    if hasattr(part, "external_data"):
        yield from (entry.value for entry in part.external_data if entry.key == "location")
        return
    for kind, value in part.ListFields():
        if kind.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _external_weight_files(inner)
