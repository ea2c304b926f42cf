"""`--embed`: sentence embeddings of text, from a model in ONNX's format.

- `files` finds a model's files, in a folder or on Hugging Face, and reads its settings.
- `runtime` runs the model on some texts, in one process.
- `source` has `Embedding`, which is what a saved model remembers of it.
- `run` embeds all the texts of an input, on the workers.
- `cache` keeps the vectors for later runs.

The libraries of the extra `dmtool[embed]` are imported only when they are used.
"""
