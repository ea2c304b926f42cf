"""Finds an embedding model's files, and reads how it is meant to be used. Only data is read, and never code."""

import functools
import hashlib
import json
import shutil
import tempfile
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Self

from dmtool.engine import Scratch
from dmtool.errors import InputError, RunError, require
from dmtool.io.sources import blaming_input

Pooling = Literal["mean", "cls", "max", "lasttoken"]

_LIBRARIES = ("onnxruntime", "tokenizers", "huggingface_hub")

# The weights are in the first of these that a model has. A large model keeps most of them beside that file, under
# names such as model.onnx_data.
_WEIGHT_FILES = ("onnx/model.onnx", "model.onnx")
_TENSOR_SUFFIXES = "[._]data*"
_DOWNLOADED = [
    *_WEIGHT_FILES,
    *(name + _TENSOR_SUFFIXES for name in _WEIGHT_FILES),
    "tokenizer.json",
    "tokenizer_config.json",
    "config.json",
    "modules.json",
    "sentence_bert_config.json",
    "*Pooling/config.json",
]

# A tokeniser that knows no limit states a length of about 1e30.
_NO_LIMIT = 1e20

# These are the switches of Sentence Transformers' pooling. Dividing by the root of the length changes no direction.
_POOLING_OF_SWITCH: dict[str, Pooling] = {
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean",
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_lasttoken": "lasttoken",
}


@dataclass(frozen=True)
class ModelFiles:
    """A model on disk, with its own settings.

    Attributes:
        weights: The ONNX file, and then any files that hold its larger tensors.
        tokenizer: The file tokenizer.json.
        digest: The SHA-256 of all those files.
        pooling: How the vectors of a text's tokens become one.
        max_tokens: How many tokens it reads at once, with those that mark a text's start and end.
        lowers_case: Whether texts are put in lower case before the tokeniser sees them.
        has_later_layers: Whether it has layers after the pooling, which the ONNX file must then include.
    """

    weights: tuple[Path, ...]
    tokenizer: Path
    digest: str
    pooling: Pooling
    max_tokens: int
    lowers_case: bool
    has_later_layers: bool

    @classmethod
    def read(cls, folder: Path, name: str) -> Self:
        """Read a model's folder, which messages call by this name."""
        graph = next((folder / file for file in _WEIGHT_FILES if (folder / file).is_file()), None)
        if graph is None:
            raise InputError(
                f"--embed {name}: it has no {' or '.join(_WEIGHT_FILES)}; "
                "name a model with ONNX weights, such as Xenova/all-MiniLM-L6-v2"
            )
        tokenizer = folder / "tokenizer.json"
        require(tokenizer.is_file(), f"--embed {name}: it has no tokenizer.json")
        weights = (graph, *sorted(graph.parent.glob(graph.name + _TENSOR_SUFFIXES)))

        with blaming_input(f"--embed {name}"):
            # Sentence Transformers lists a model's steps, each with a class of its own and a folder for its settings.
            modules = _read_json(folder / "modules.json") or []
            folder_of_step = {module["type"].rpartition(".")[2]: module["path"] for module in modules}
            pooling_folder = folder / folder_of_step.get("Pooling", "1_Pooling")
            sentence_settings = _read_json(folder / "sentence_bert_config.json")
            return cls(
                weights,
                tokenizer,
                digest=_digest(tuple((file, file.stat().st_mtime_ns) for file in (*weights, tokenizer))),
                pooling=_pooling(_read_json(pooling_folder / "config.json"), name),
                max_tokens=int(sentence_settings.get("max_seq_length") or _longest_input(folder, name)),
                lowers_case=bool(sentence_settings.get("do_lower_case")),
                has_later_layers=bool(set(folder_of_step) - {"Transformer", "Pooling", "Normalize"}),
            )

    def copied_to(self, scratch: Scratch) -> Self:
        """Copy the files to scratch, which is all that a cluster's workers are sure to see."""
        folder = Path(tempfile.mkdtemp(dir=scratch.folder))
        shutil.copymode(scratch.folder, folder)
        for file in (*self.weights, self.tokenizer):
            shutil.copyfile(file, folder / file.name)
        weights = tuple(folder / file.name for file in self.weights)
        return replace(self, weights=weights, tokenizer=folder / self.tokenizer.name)


def require_libraries() -> None:
    """Refuse to embed unless the extra is installed."""
    require(all(map(find_spec, _LIBRARIES)), "embeddings need an extra: pip install 'dmtool[embed]'")


@functools.cache
def download(name: str, revision: str | None) -> Path:
    """Return the folder of a model in Hugging Face's cache, after fetching any files that it lacks."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            return Path(snapshot_download(name, revision=revision, allow_patterns=_DOWNLOADED))
    except HFValidationError:
        raise InputError(
            f"--embed {name}: no such folder, and no name of a model on huggingface.co"
        ) from None
    except OSError as error:
        cause = error if isinstance(error, HfHubHTTPError) else error.__cause__
        if isinstance(cause, HfHubHTTPError) and cause.response.status_code in (401, 403, 404):
            raise InputError(
                f"--embed {name}: no such folder, and huggingface.co has no such model, or keeps it private"
            ) from None
        raise RunError(f"--embed {name}: the model could not be downloaded: {cause or error}") from None


def find_downloaded(name: str, revision: str) -> Path | None:
    """Return the folder of a model in Hugging Face's cache, if it is there. The network is not used."""
    from huggingface_hub import try_to_load_from_cache

    tokenizer = try_to_load_from_cache(name, "tokenizer.json", revision=revision)
    if not isinstance(tokenizer, str):
        return None
    folder = Path(tokenizer).parent
    return folder if any((folder / file).is_file() for file in _WEIGHT_FILES) else None


def _read_json(path: Path) -> Any:
    """Return a file of settings, or no settings if the model lacks it."""
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _pooling(settings: dict[str, Any], name: str) -> Pooling:
    """Return the pooling that a model states, or else the mean, as Sentence Transformers does."""
    if "pooling_mode" in settings:
        modes = [settings["pooling_mode"]]
    else:
        switches = [key for key, is_on in settings.items() if key.startswith("pooling_mode") and is_on]
        modes = [_POOLING_OF_SWITCH.get(switch, switch) for switch in switches] or ["mean"]
    require(
        len(modes) == 1 and modes[0] in _POOLING_OF_SWITCH.values(),
        f"--embed {name}: it pools by {' and '.join(map(str, modes))}, which dmtool cannot do",
    )
    return modes[0]


def _longest_input(folder: Path, name: str) -> int:
    """Return the lower of the tokeniser's and the network's limits, as Sentence Transformers does."""
    limits = [
        _read_json(folder / "tokenizer_config.json").get("model_max_length"),
        _read_json(folder / "config.json").get("max_position_embeddings"),
    ]
    limits = [limit for limit in limits if limit and limit < _NO_LIMIT]
    require(
        limits,
        f"--embed {name}: it does not say how many tokens it reads; give it a sentence_bert_config.json with "
        "max_seq_length",
    )
    return int(min(limits))


@functools.cache
def _digest(files_and_times: tuple[tuple[Path, int], ...]) -> str:
    """Hash some files. Each comes with the time of its last change, so that a changed one is hashed again."""
    whole = hashlib.sha256()
    for path, _ in files_and_times:
        with open(path, "rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()
