"""Runs an embedding model on some texts, with ONNX Runtime, on one thread."""

import functools
import json
import math
import os
from collections.abc import Sequence

import numpy as np

from dmtool.engine import Array, groups_of
from dmtool.errors import require
from dmtool.features.embedding.files import ModelFiles

# A batch has about this many tokens. Fewer leave the matrix products too small, and more overflow the processor's
# cache.
BATCH_TOKENS = 512

# An export of Sentence Transformers has this output, which is pooled already.
_POOLED_OUTPUT = "sentence_embedding"


class Runtime:
    """A model that is loaded.

    Attributes:
        dimensions: How many numbers each of its vectors has.
    """

    def __init__(self, files: ModelFiles) -> None:
        # Without this, ONNX Runtime reports on its use to its makers. It is read when the library is first imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        self._files = files
        tokenizer = Tokenizer.from_file(files.tokenizer)
        tokenizer.padding = None
        tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        self._opening, self._closing = self._marks_around_text()
        self._tokens_per_window = files.max_tokens - len(self._opening) - len(self._closing)
        require(
            self._tokens_per_window > 0, f"--embed: the model reads only {files.max_tokens} tokens at once"
        )
        self._unknown_id = self._id_of_unknown_token()

        # The workers already use every core, and one thread gives the same bytes however many there are.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # Its errors are raised, and need not be printed too.
        self._session = onnxruntime.InferenceSession(files.weights[0], options, ["CPUExecutionProvider"])
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = _POOLED_OUTPUT if _POOLED_OUTPUT in outputs else outputs[0]
        require(
            self._output == _POOLED_OUTPUT or not files.has_later_layers,
            "--embed: the model has layers after its pooling, which its ONNX file lacks",
        )
        self.dimensions = self._embed_windows(np.array([self._tokenizer.encode("a").ids])).shape[1]

    def embed(self, texts: Sequence[str]) -> Array:
        """Return a float32 unit vector for each text, or zeros for one that the model cannot read.

        A long text gets the normalised mean of its windows' unit vectors.
        Only windows of one length share a batch. So no time goes to padding, and no vector depends on another text.
        """
        windows = []
        text_of_window = []
        for place, text in enumerate(texts):
            for window in self._windows_of(text):
                windows.append(window)
                text_of_window.append(place)

        window_vectors = np.empty((len(windows), self.dimensions), np.float32)
        for same_length in groups_of(np.array([len(window) for window in windows])):
            batch_count = math.ceil(len(same_length) * len(windows[same_length[0]]) / BATCH_TOKENS)
            for batch in np.array_split(same_length, min(batch_count, len(same_length))):
                window_vectors[batch] = self._embed_windows(np.array([windows[place] for place in batch]))

        sums = np.zeros((len(texts), self.dimensions))
        np.add.at(sums, np.array(text_of_window, int), _at_length_one(window_vectors))
        return _at_length_one(sums).astype(np.float32)

    def _windows_of(self, text: str) -> list[Array]:
        """Cut a text's tokens into the fewest windows that the model can read, all of about one length."""
        if self._files.lowers_case:
            text = text.lower()
        # A "[SEP]" in the user's text is only text.
        encoding = self._tokenizer.encode(text, add_special_tokens=False, encode_special_tokens=True)
        tokens = np.array(encoding.ids, np.int64)
        # Texts in a script that the model does not know would all get nearly one vector, and pass for duplicates.
        # A text without any token ends here too.
        if 2 * np.count_nonzero(tokens == self._unknown_id) >= len(tokens):
            return []
        pieces = np.array_split(tokens, math.ceil(len(tokens) / self._tokens_per_window))
        return [np.concatenate([self._opening, piece, self._closing]) for piece in pieces]

    def _embed_windows(self, tokens: Array) -> Array:
        """Return a vector for each row of tokens."""
        known_inputs = {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.zeros_like(tokens),
            "position_ids": np.tile(np.arange(tokens.shape[1]), (len(tokens), 1)),
        }
        names = [wanted.name for wanted in self._session.get_inputs()]
        require(
            set(names) <= set(known_inputs), f"--embed: the model takes {', '.join(names)}, and not only text"
        )
        (states,) = self._session.run([self._output], {name: known_inputs[name] for name in names})
        if self._output == _POOLED_OUTPUT:
            return states

        require(
            states.ndim == 3 and self._output != "logits",
            f"--embed: the model gives {self._output}, and no embeddings",
        )
        match self._files.pooling:
            case "mean":
                return states.mean(axis=1)
            case "max":
                return states.max(axis=1)
            case "cls":
                return states[:, 0]
            case "lasttoken":
                return states[:, -1]

    def _marks_around_text(self) -> tuple[Array, Array]:
        """Return the tokens that the tokeniser puts before a text and after it, such as [CLS] and [SEP]."""
        bare = self._tokenizer.encode("a", add_special_tokens=False).ids
        marked = self._tokenizer.encode("a").ids
        start = marked.index(bare[0])
        return np.array(marked[:start], np.int64), np.array(marked[start + len(bare) :], np.int64)

    def _id_of_unknown_token(self) -> int | None:
        """Return the token that stands for whatever the vocabulary lacks, if the tokeniser has one."""
        model = json.loads(self._files.tokenizer.read_bytes())["model"]
        if model.get("unk_token"):
            return self._tokenizer.token_to_id(model["unk_token"])
        return model.get("unk_id")


@functools.lru_cache(maxsize=1)
def runtime_of(files: ModelFiles) -> Runtime:
    """Load a model once in each process."""
    return Runtime(files)


def _at_length_one(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
