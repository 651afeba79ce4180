"""Builds matrices for what does not fit in one column of bins: exact values, terms and embeddings."""

import re
import string
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils.extmath import randomized_svd

from dbt_holdout.core.column import Column
from dbt_holdout.core.hashing import HashIndex, mix_bits
from dbt_holdout.preprocessing import text
from dbt_holdout.preprocessing.binning import MAX_SELECTION_BIAS, select_frequent_items
from dbt_holdout.preprocessing.transforms import select_spaced_rows

MAX_TERMS = 2_000
"""Bounds the width of the matrix of terms."""
MIN_TERM_ROWS = 5
"""A term that fewer rows hold is too rare to learn from."""
MAX_TERM_SELECTION_BIAS = 10 * MAX_SELECTION_BIAS
"""A text has many terms, so a few that are frequent by chance matter less than such a level does."""
MIN_WORD_COVERAGE = 1 / 3
"""If the frequent words cover no more than this share of the characters, character n-grams are used instead."""
VOCABULARY_ROWS = 10_000
"""The vocabulary is chosen from at most this many rows."""
TEXT_BATCH_SIZE = 10_000
"""Texts are tokenized in batches of this size, which bounds memory."""
NGRAM_CHARACTERS = 80
"""N-grams cost far more than words, so they are taken only from this many leading characters."""
NGRAM_LENGTH = 2
WORD = rf"[^\s\d{re.escape(string.punctuation)}]+"
r"""Unlike `\w+`, this keeps the vowel signs of Indic scripts within their words."""
ANALYZER_OPTIONS: tuple[dict[str, Any], ...] = (
    {"token_pattern": WORD},
    {"analyzer": "char", "ngram_range": (1, NGRAM_LENGTH)},
)
"""The options of `CountVectorizer` for words and for character n-grams, in order of preference."""

WHITENED_COMPONENTS = 32
WHITENING_CELLS = 4_000_000
"""At most this many numbers of an embedding are fitted, or transformed at once, which bounds time and memory."""
MIN_WHITENING_ROWS = 2
"""Fewer rows have no variance."""
SVD_ITERATIONS = 3
"""Approximate components are enough to shrink the dominant directions."""
MAX_SCALE_RATIO = 10
"""A dimension that hardly varies in the fitted rows is amplified at most this much more than the average one."""
MAX_SINGULAR_VALUE_RATIO = 100
"""No component is shrunk by more than this factor, even if the embedding has a low rank."""


@dataclass(frozen=True)
class Vectorizer(ABC):
    """Converts the feature named `source` to a matrix."""

    source: str
    one_hot: ClassVar[bool] = False
    """Whether a row has at most one nonzero entry, which stands for its exact value."""

    @abstractmethod
    def transform(self, column: Column) -> sparse.csr_matrix | np.ndarray:
        """Return a float32 matrix with a row for each row of `column`. A null gives a row of zeros."""


@dataclass(frozen=True)
class ExactValueVectorizer(Vectorizer):
    """One-hot encodes the values that it was fitted on."""

    value_hashes: HashIndex
    one_hot = True

    @classmethod
    def fit(cls, column: Column) -> ExactValueVectorizer:
        """Collect the distinct values of `column`."""
        distinct_hashes = pd.unique(column.hash_values()[~column.is_null])
        return cls(column.name, HashIndex(np.sort(distinct_hashes)))

    def transform(self, column: Column) -> sparse.csr_matrix:
        """Return the one-hot matrix, with a row of zeros for a null or an unseen value."""
        return _encode_one_hot(self.value_hashes.find(column.hash_values()), len(self.value_hashes))


@dataclass(frozen=True)
class HashedValueVectorizer(Vectorizer):
    """One-hot encodes each value's hash bucket.

    An encoder that is fitted on train alone uses it, because a vocabulary of train's values would reveal train's rows.
    """

    bucket_count: int
    one_hot = True

    def transform(self, column: Column) -> sparse.csr_matrix:
        """Return the one-hot matrix, with a row of zeros for a null."""
        buckets = (mix_bits(column.hash_values()) % np.uint64(self.bucket_count)).astype(np.intp)
        return _encode_one_hot(np.where(column.is_null, -1, buckets), self.bucket_count)


@dataclass(frozen=True)
class TermVectorizer(Vectorizer):
    """Indicates the words of each text or, where words seldom recur, as in codes and Chinese, its character n-grams."""

    counter: CountVectorizer
    masked: bool
    """Whether the ids in each text are masked first."""

    @classmethod
    def fit(cls, column: Column, masked: bool, train_only: bool) -> TermVectorizer | None:
        """Choose a vocabulary of frequent terms, or return None if there are none."""
        sample = text.prepare_labels(column.take(select_spaced_rows(len(column), VOCABULARY_ROWS)), masked)
        max_bias = MAX_TERM_SELECTION_BIAS * len(column) if train_only else np.inf
        for options in ANALYZER_OPTIONS:
            vocabulary = _choose_vocabulary(sample, _make_counter(**options), max_bias)
            if vocabulary:
                counter = _make_counter(vocabulary=vocabulary, **options)
                return cls(column.name, counter.fit([]), masked)
        return None

    def transform(self, column: Column) -> sparse.csr_matrix:
        """Return a matrix with a 1 for each term of the vocabulary that a row's text holds."""
        column = text.prepare_labels(column, self.masked)
        blocks = []
        for start in range(0, len(column.labels), TEXT_BATCH_SIZE):
            tokenized = _tokenize(column.labels[start : start + TEXT_BATCH_SIZE], self.counter)
            term_counts = tokenized.counts @ self.counter.transform(tokenized.tokens)
            blocks.append(term_counts.sign())
        # A null's label index is -1, which selects this last row.
        blocks.append(sparse.csr_matrix((1, len(self.counter.vocabulary)), dtype=np.float32))
        terms_by_label = sparse.vstack(blocks, format="csr")
        return terms_by_label[column.values].sorted_indices()


@dataclass(frozen=True)
class WhiteningVectorizer(Vectorizer):
    """Standardizes an embedding and shrinks its leading components, so that they do not hide a small shift."""

    mean: np.ndarray
    scale: np.ndarray
    components: np.ndarray
    shrinkage: np.ndarray
    """The share of each component that is removed."""

    @classmethod
    def fit(cls, column: Column) -> WhiteningVectorizer | None:
        """Compute the leading principal components, or return None if the embedding does not vary."""
        finite_rows = np.flatnonzero(np.isfinite(column.values.sum(axis=1)))
        max_row_count = WHITENING_CELLS // column.values.shape[1]
        sample = column.values[finite_rows[select_spaced_rows(len(finite_rows), max_row_count)]]
        if len(sample) < MIN_WHITENING_ROWS or not np.ptp(sample, axis=0).any():
            return None
        mean = sample.mean(axis=0)
        deviation = sample.std(axis=0)
        scale = np.maximum(deviation, deviation.mean() / MAX_SCALE_RATIO)
        _, singular_values, components = randomized_svd(
            (sample - mean) / scale, WHITENED_COMPONENTS, n_iter=SVD_ITERATIONS, random_state=0
        )
        singular_values = np.maximum(singular_values, singular_values[0] / MAX_SINGULAR_VALUE_RATIO)
        shrinkage = 1 - singular_values[-1] / singular_values
        return cls(column.name, mean, scale, components, shrinkage)

    def transform(self, column: Column) -> np.ndarray:
        """Return the whitened embedding, with a row of zeros for a null."""
        whitened = column.values - self.mean
        whitened /= self.scale
        whitened[~np.isfinite(whitened.sum(axis=1))] = 0
        # Updating blocks in place avoids a second matrix of this size.
        for block in np.array_split(whitened, whitened.size // WHITENING_CELLS + 1):
            excess = block @ self.components.T * self.shrinkage
            block -= excess @ self.components
        return whitened


@dataclass(frozen=True)
class _TokenizedLabels:
    """The distinct tokens of some labels, and a matrix of each token's count in each label."""

    tokens: list[str]
    counts: sparse.csr_matrix


def _encode_one_hot(indices: np.ndarray, width: int) -> sparse.csr_matrix:
    """Build a matrix with a 1 at each row's index, and a row of zeros for the index -1."""
    has_entry = indices >= 0
    ones = np.ones(np.count_nonzero(has_entry), np.float32)
    row_offsets = np.append(0, has_entry.cumsum())
    return sparse.csr_matrix((ones, indices[has_entry], row_offsets), shape=(len(indices), width))


def _make_counter(**options: Any) -> CountVectorizer:
    """Build a case-sensitive `CountVectorizer` that returns float32 matrices."""
    return CountVectorizer(lowercase=False, dtype=np.float32, **options)


def _choose_vocabulary(column: Column, counter: CountVectorizer, max_bias: float) -> list[str]:
    """Return the frequent terms that `counter` finds in `column`, or none if they are words that cover too little."""
    tokenized = _tokenize(column.labels, counter)
    if not any(map(counter.build_analyzer(), tokenized.tokens)):
        return []
    terms_by_label = (tokenized.counts @ counter.fit_transform(tokenized.tokens)).sign()
    rows_by_label = np.bincount(column.values + 1)[1:]
    row_counts = rows_by_label @ terms_by_label
    terms = counter.get_feature_names_out()
    frequent_terms = select_frequent_items(row_counts, MIN_TERM_ROWS, MAX_TERMS, max_bias)
    if counter.analyzer == "word":
        character_counts = row_counts * np.array([len(term) for term in terms])
        if character_counts[frequent_terms].sum() <= MIN_WORD_COVERAGE * character_counts.sum():
            return []
    return list(terms[frequent_terms])


def _tokenize(labels: pa.Array, counter: CountVectorizer) -> _TokenizedLabels:
    """Split labels at whitespace if `counter` counts words, and otherwise into overlapping runs of characters.

    scikit-learn then analyzes each distinct token once, which is many times faster than analyzing each label.
    """
    if counter.analyzer == "word":
        token_lists = pc.utf8_split_whitespace(text.truncate_middle(labels))
        tokens = token_lists.flatten()
        label_indices = token_lists.value_parent_indices().to_numpy()
    else:
        max_length = pc.max(pc.utf8_length(labels)).as_py() or 1
        starts = range(min(max_length, NGRAM_CHARACTERS))
        tokens = pa.concat_arrays([pc.utf8_slice_codeunits(labels, start, start + NGRAM_LENGTH) for start in starts])
        label_indices = np.tile(np.arange(len(labels)), len(starts))
    encoded = tokens.dictionary_encode()
    ones = np.ones(len(encoded), np.float32)
    shape = (len(labels), len(encoded.dictionary))
    counts = sparse.csr_matrix((ones, (label_indices, encoded.indices.to_numpy())), shape)
    return _TokenizedLabels(encoded.dictionary.to_pylist(), counts)
