"""The evidence for the check of exact copies, keys and groups."""

from dataclasses import dataclass

import numpy as np

from dbt_holdout.inspection.split_design import SplitDesign
from dbt_holdout.performance.memorization import LookupGain
from dbt_holdout.sources.overlap import Overlap


@dataclass(frozen=True)
class RowIdentities:
    """The hashes of each sampled row's key, group and content features, in the order of the dataset."""

    row_id: np.ndarray
    entity: np.ndarray
    feature_hash: np.ndarray


@dataclass(frozen=True)
class CopyEvidence:
    """A sample of test's distinct rows, in ascending order of `coincidence_probabilities`.

    Attributes
    ----------
    coincidence_probabilities
        The probability that train holds an equal row by coincidence.
    row_counts
        How often each occurs in test's sample.
    weights
        The inverse of the probability with which each was drawn from the samples' distinct rows.
    train_coincidence_share, test_coincidence_share
        The mean of that probability over each side's rows.
    lookup_gain
        None if there is no target, or if too few copies have labels.
    """

    coincidence_probabilities: np.ndarray
    is_copied: np.ndarray
    row_counts: np.ndarray
    weights: np.ndarray
    train_coincidence_share: float
    test_coincidence_share: float
    lookup_gain: LookupGain | None


@dataclass(frozen=True)
class LeakEvidence:
    """What test shares with train, and how the sides were made.

    Attributes
    ----------
    is_copied
        For each sampled row, whether it is a test row with a copy among the train rows that `overlap` covers.
    copies
        None if there are too few copies to judge.
    """

    overlap: Overlap
    design: SplitDesign
    identities: RowIdentities
    is_copied: np.ndarray
    copies: CopyEvidence | None
