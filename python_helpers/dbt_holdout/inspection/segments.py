"""Finds short rules for where test is over- or under-represented.

Some CV groups select a rule, and the held-out groups confirm it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dbt_holdout.core.column import Column
from dbt_holdout.core.condition import Condition
from dbt_holdout.core.dataset import Dataset
from dbt_holdout.core.disclosure import MIN_DISCLOSED_GROUPS
from dbt_holdout.core.partition import Partition
from dbt_holdout.estimators.bin_subsets import MAX_CUT_COST, Intervals, LevelSubsets, SubsetFamily
from dbt_holdout.estimators.binning import BIN_COUNT, COARSE_BIN_COUNT
from dbt_holdout.estimators.box_search import (
    Box,
    BoxSearch,
    Constraint,
    Rectangles,
    Score,
    compute_pair_grids,
    match_constraints,
)
from dbt_holdout.inspection.conditions import make_condition, match_condition
from dbt_holdout.inspection.segment_bounds import ConditionBuilder
from dbt_holdout.preprocessing.binning import LevelBinning, count_groups_by_index, make_coarse_bin_map
from dbt_holdout.preprocessing.encoder import Encoder, FeatureMatrix
from dbt_holdout.preprocessing.transforms import Null

MAX_BROAD_RULES = 3
"""Later rules describe only what the earlier ones left, and are hard to interpret."""
MAX_PAIRED_FEATURES = 28
"""Only this many leading features are searched in pairs, whose number grows with its square."""
MAX_ROWS_PER_SIDE = 9_000
"""Enough rows to select a rule. It is confirmed and measured on all rows."""
SPLIT_COUNT = 3
"""The CV groups are divided into this many parts, of which one is held out."""
MIN_GROUPS_PER_SIDE = 5
"""The chi-square approximation needs this many, both to select a broad rule and to confirm it."""
MIN_HELD_OUT_SCORE = 3.3
"""The held-out log likelihood ratio that confirms a rule: a p-value of 0.01."""
MIN_SCORE_RATIO = 1.1
"""A further condition must add a tenth to the score, which keeps a rule short."""
MAX_ASCENT_STEPS = 20
"""A safeguard: coordinate ascent normally converges within half as many."""
SEED_PAIR_COUNT = 2
"""The number of pairs of features from which coordinate ascent starts."""
MIN_SEED_SCORE = 3
"""In nats, beyond the cost of choosing a feature. A weaker rectangle is not worth refining."""
MAX_RARE_LEVEL_SHARE = 0.25
"""If more rows have rare levels, a rule that names a few levels says nothing of the rest, so only null is tried."""
POCKET_ODDS = 30
"""A pocket's score tests whether test is this many times as dense in it as train."""
MIN_POCKET_EVIDENCE = 5
"""The log likelihood ratio over all parts, beyond the search's cost. It is strict because every comparison searches."""
MIN_POCKET_RATIO = 8
"""A pocket's share of test is at least this many times its share of train."""
MIN_POCKET_GROUP_RATIO = 2 * MIN_POCKET_RATIO
"""The same ratio by CV groups. The tail of a broad shift can resemble a pocket in the held-out rows, but not in all."""
MIN_POCKET_SHARE = 0.004
"""A smaller share of test is not worth a finding."""

WINDOW_WIDTHS_AND_STRIDES = ((1, 1), (2, 1), (4, 2), (8, 4), (12, 4), (16, 1))
"""In coarse bins. Narrow windows find pockets, and broad ones find broad rules."""
SEED_RECTANGLES = Rectangles.from_bounds(
    (start, start + width)
    for width, stride in WINDOW_WIDTHS_AND_STRIDES
    for start in range(0, COARSE_BIN_COUNT - width + 1, stride)
)


@dataclass(frozen=True)
class Rule:
    """A segment, with the share of each side's sampled rows that satisfy all its conditions."""

    conditions: list[Condition]
    train_share: float
    test_share: float

    @property
    def is_pocket(self) -> bool:
        """Whether the segment is a part of test that train hardly covers."""
        return self.test_share >= MIN_POCKET_SHARE and self.train_share <= self.test_share / MIN_POCKET_RATIO


def find_segments(
    dataset: Dataset, encoder: Encoder, matrix: FeatureMatrix, *, broad: bool, among: Collection[str]
) -> list[Rule]:
    """Find the segments in which the sides' shares differ.

    Parameters
    ----------
    dataset, encoder, matrix
        The rows of both sides, and their encoding.
    broad
        Whether to search for broad rules. A pocket is always searched for, because a low AUC can hide one.
    among
        The features that a rule may use.

    Returns
    -------
    list of Rule
        Up to `MAX_BROAD_RULES` broad rules, then one pocket unless one of those is a pocket. No condition holds a value
        of fewer than `MIN_DISCLOSED_GROUPS` groups.
    """
    names = [name for name in dataset.features if name in among]
    if not names or dataset.partition.group_counts.min() < MIN_DISCLOSED_GROUPS:
        return []
    features = [_BinnedFeature.from_encoding(name, dataset, encoder, matrix) for name in names]
    search = _RuleSearch(dataset.partition, features)
    rules = search.find_broad_rules() if broad else []
    if any(rule.is_pocket for rule in rules):
        return rules
    for held_out_part in range(SPLIT_COUNT):
        if pocket := search.find_pocket(held_out_part):
            return [*rules, pocket]
    return rules


@dataclass(frozen=True)
class _BinnedFeature:
    """One column as the search sees it."""

    column: Column
    bins: np.ndarray
    coarse_map: np.ndarray
    """Each bin's coarse bin."""
    subsets: SubsetFamily
    is_null_flag: bool
    """Whether only the column's nulls are compared, as for an identifier or an embedding."""

    @classmethod
    def from_encoding(cls, name: str, dataset: Dataset, encoder: Encoder, matrix: FeatureMatrix) -> _BinnedFeature:
        """Take the bins of the primary input of the feature `name`."""
        input_index, primary_input = encoder.get_primary_input(name)
        column = dataset.features[name]
        is_null_flag = isinstance(primary_input.transform, Null)
        bins = (~column.is_null).astype(np.uint8) if is_null_flag else matrix.bins[:, input_index]
        counts = np.bincount(bins, minlength=BIN_COUNT)
        subsets: SubsetFamily
        if isinstance(primary_input.binning, LevelBinning):
            levels = _find_disclosable_levels(bins, dataset.partition.group, primary_input.binning.other_bin)
            subsets = LevelSubsets(levels, len(levels), _compute_test_odds, ranks_by_score=True)
        else:
            # In a rule, null is adjacent to no number.
            subsets = Intervals(1 + np.count_nonzero(counts[1:]), isolates_missing=True)
        return cls(column, bins, make_coarse_bin_map(counts, primary_input.categorical), subsets, is_null_flag)

    def build_condition(self, mask: np.ndarray, partition: Partition, matches_others: np.ndarray) -> Condition:
        """Convert a `mask` over the bins to a condition on the column's values."""
        is_selected = mask[self.bins]
        if not self.is_null_flag:
            return ConditionBuilder(self.column, partition.group, partition.is_test, matches_others).build(is_selected)
        is_null = self.column.is_null
        includes_null = bool(is_selected[is_null].any())
        includes_values = bool(is_selected[~is_null].any())
        return make_condition(self.column, includes_null=includes_null, includes_values=includes_values)


def _find_disclosable_levels(bins: np.ndarray, group: np.ndarray, other_bin: int) -> np.ndarray:
    """Find the bins that a rule may name, counting that of null."""
    group_counts = count_groups_by_index(bins, group, BIN_COUNT)
    has_few_rare_levels = np.mean(bins == other_bin) < MAX_RARE_LEVEL_SHARE
    bin_limit = other_bin if has_few_rare_levels else 1
    return np.flatnonzero(group_counts[:bin_limit] >= MIN_DISCLOSED_GROUPS)


class _RuleSearch:
    """Selects boxes on some CV groups, confirms them on the others, and converts them to rules."""

    def __init__(self, partition: Partition, features: Sequence[_BinnedFeature]) -> None:
        self.partition = partition
        self.features = features
        self.bins = [feature.bins for feature in features]
        # Each CV group has a total weight of 1 on its side, so that one large group cannot make a segment.
        self.weight = 1 / partition.group_sizes[partition.is_test.astype(np.intp), partition.group]
        self.part = partition.group % SPLIT_COUNT
        self.searched_rows = partition.select_first_rows(MAX_ROWS_PER_SIDE)
        self.feature_cost = np.log(len(features))

    def find_broad_rules(self) -> list[Rule]:
        """Find rules by sequential covering: each is selected on the rows that the previous ones did not match."""
        is_held_out = self.part == 0
        held_out_totals = self._count_groups(is_held_out)
        rows = self.searched_rows[~is_held_out[self.searched_rows]]
        rules = []
        for _ in range(MAX_BROAD_RULES):
            if min(*self._count_groups(rows), *held_out_totals) < MIN_GROUPS_PER_SIDE:
                break
            box = self._find_best_box(rows, _compute_chi_square)
            if box is None or box.evidence <= 0:
                break
            is_inside = match_constraints(box.constraints, self.bins)
            if _compute_chi_square(self._count_groups(is_held_out & is_inside), held_out_totals) > MIN_HELD_OUT_SCORE:
                rules.append(self._build_rule(box))
            rows = rows[~is_inside[rows]]
        return rules

    def find_pocket(self, held_out_part: int) -> Rule | None:
        """Find a pocket on all parts but `held_out_part`, or return None if that part does not confirm one."""
        is_held_out = self.part == held_out_part
        held_out_totals = self._count_groups(is_held_out)
        rows = self.searched_rows[~is_held_out[self.searched_rows]]
        if not (self._count_groups(rows).all() and held_out_totals.all()):
            return None
        box = self._find_best_box(rows, _compute_pocket_likelihood)
        if box is None:
            return None
        is_inside = match_constraints(box.constraints, self.bins)
        held_out_score = _compute_pocket_likelihood(self._count_groups(is_held_out & is_inside), held_out_totals)
        if held_out_score < MIN_HELD_OUT_SCORE or held_out_score + box.evidence < MIN_POCKET_EVIDENCE:
            return None
        train_share, test_share = self._count_groups(is_inside) / self._count_groups(slice(None))
        if test_share <= MIN_POCKET_GROUP_RATIO * train_share:
            return None
        rule = self._build_rule(box)
        return rule if rule.is_pocket else None

    def _count_groups(self, rows: np.ndarray | slice) -> np.ndarray:
        """Count each side's CV groups among `rows`. A group that is partly among them counts in proportion."""
        return np.bincount(self.partition.is_test[rows], self.weight[rows], 2)

    def _build_rule(self, box: Box) -> Rule:
        """Convert a box to conditions, and measure the shares on those, since rounding their bounds may add rows."""
        conditions = []
        is_match = np.ones(len(self.partition), bool)
        for constraint in box.constraints:
            feature = self.features[constraint.feature]
            others = [other for other in box.constraints if other is not constraint]
            matches_others = match_constraints(others, self.bins) if others else np.ones_like(is_match)
            condition = feature.build_condition(constraint.subset.mask, self.partition, matches_others)
            conditions.append(condition)
            is_match &= match_condition(condition, feature.column)
        is_test = self.partition.is_test
        return Rule(conditions, float(is_match[~is_test].mean()), float(is_match[is_test].mean()))

    def _find_best_box(self, rows: np.ndarray, score: Score) -> Box | None:
        """Find the box with the most evidence from a few starts, or return None if none has a positive score."""
        is_test = self.partition.is_test[rows]
        search = BoxSearch(
            bins=[bins[rows] for bins in self.bins],
            statistics=self.weight[rows] * np.array([~is_test, is_test]),
            score=score,
            get_subsets=lambda feature: self.features[feature].subsets,
            feature_costs=np.full(len(self.features), self.feature_cost),
            min_score_ratio=MIN_SCORE_RATIO,
        )
        feature_scores = search.estimate_feature_scores(range(len(self.features)))
        leading_features = sorted(np.argsort(-feature_scores, kind="stable")[:MAX_PAIRED_FEATURES].tolist())
        starts = self._find_pair_starts(search, leading_features)
        if feature_scores.max() > self.feature_cost + MAX_CUT_COST:
            starts.insert(0, [])
        boxes = [search.optimize(start, leading_features, MAX_ASCENT_STEPS) for start in starts]
        return max((box for box in boxes if box.score > 0), key=lambda box: box.evidence, default=None)

    def _find_pair_starts(self, search: BoxSearch, features: Sequence[int]) -> list[list[Constraint]]:
        """Find the best rectangles over any two of `features`, neither of which need show a change by itself."""
        pairs = list(combinations(features, 2))
        if not pairs:
            return []
        coarse_maps = [feature.coarse_map for feature in self.features]
        coarse_bins = {feature: coarse_maps[feature].take(search.bins[feature]) for feature in features}
        grids = compute_pair_grids(coarse_bins, search.statistics, pairs)
        scores = search.compute_score(SEED_RECTANGLES.compute_sums(grids))
        pair_scores = scores.max(axis=(1, 2))
        return [
            SEED_RECTANGLES.select_best(scores[index], pairs[index], coarse_maps)
            for index in np.argsort(-pair_scores, kind="stable")[:SEED_PAIR_COUNT]
            if pair_scores[index] > self.feature_cost + MIN_SEED_SCORE
        ]


def _compute_test_odds(counts: np.ndarray) -> np.ndarray:
    """Compute the ratio of test's groups to train's, with add-one smoothing."""
    train_count, test_count = counts
    return (test_count + 1) / (train_count + 1)


def _compute_chi_square(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Compute half of Pearson's statistic for each set of rows, from its groups of train and of test."""
    train_count, test_count = counts
    total_count = float(totals.sum())
    test_share = float(totals[1]) / total_count
    inside_count = train_count + test_count
    inside_share = inside_count / total_count
    variance = test_share * (1 - test_share) * inside_count * (1 - inside_share)
    # The padding keeps the score of a few rows low, and favours a set over its larger complement.
    padding = 2 + inside_share
    return (test_count - test_share * inside_count) ** 2 / (2 * variance + padding)


def _compute_pocket_likelihood(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Compute the log likelihood ratio for test being `POCKET_ODDS` times as dense as train in each set of rows."""
    train_count, test_count = counts
    train_total, test_total = totals
    train_log_ratio = float(np.log((train_total + test_total) / (train_total + POCKET_ODDS * test_total)))
    test_log_ratio = train_log_ratio + float(np.log(POCKET_ODDS))
    return test_count * test_log_ratio + train_count * train_log_ratio
