"""The words that say what texts are about, for clustering them and for naming their clusters."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dmtool.engine import Engine, Scratch, SparseMatrix, SparsePart
from dmtool.features.terms import are_commonest
from dmtool.features.text.blocks import Block, KeyTable
from dmtool.features.text.counting import StoredTexts
from dmtool.features.text.stop_words import STOP_WORDS
from dmtool.features.text.vocabulary import TextVocabulary

# Rarer words link too few texts to shape a cluster, and each would take room in the model.
MAX_CONTENT_WORDS = 20_000


def content_words_of(vocabulary: TextVocabulary) -> TextVocabulary:
    """Narrow a vocabulary of plain words down to the commonest of those that are no stop words."""
    words = vocabulary.words
    candidates = np.flatnonzero([name not in STOP_WORDS for name in words.names.tolist()])
    # The commoner a word is, the lower is its inverse document frequency.
    kept = candidates[are_commonest(-words.idf[candidates], MAX_CONTENT_WORDS)]
    units = KeyTable.of(words.units.keys[kept])
    return TextVocabulary(Block(words.unit, units, words.names[kept].packed(), None, words.idf[kept]))


def content_word_matrix(engine: Engine, batches: Sequence[StoredTexts]) -> tuple[SparseMatrix, list[str]]:
    """Return the tf-idf of some texts' content words, with indices from 1, and those words."""
    vocabulary = content_words_of(TextVocabulary.of_words(engine, batches))
    parts = list(engine.map(partial(_store_tfidf, engine.scratch, vocabulary), batches, "Encoding"))
    return SparseMatrix.of(engine, parts, len(vocabulary)), vocabulary.words.term_names()


def _store_tfidf(scratch: Scratch, vocabulary: TextVocabulary, texts: StoredTexts) -> SparsePart:
    rows = vocabulary.encode(texts.load())
    return replace(rows, indices=rows.indices + np.int32(1)).store(scratch)
