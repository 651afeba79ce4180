"""Design effects match their closed forms, and the hashes that saved references store do not change."""

import numpy as np
import pyarrow as pa
import pytest
from dbt_holdout.core.column import Column, ColumnKind, hash_rows
from dbt_holdout.core.hashing import hash_text, hash_to_uniform
from dbt_holdout.core.partition import Partition, extrapolate_design_effect

pytestmark = pytest.mark.filterwarnings("error")

GROUP_COUNT = 2_000


def make_partition(group_size):
    group = np.arange(GROUP_COUNT).repeat(group_size)
    return Partition(is_test=group % 2 == 1, fold=group % 5, group=group, fold_count=5)


@pytest.mark.parametrize("group_size", [1, 4])
@pytest.mark.parametrize("bin_count", [3, 40])
@pytest.mark.parametrize("is_constant_in_group", [True, False])
def test_design_effect_is_the_group_size_only_if_a_groups_rows_agree(group_size, bin_count, is_constant_in_group):
    partition = make_partition(group_size)
    bins = np.random.default_rng(0).integers(bin_count, size=len(partition))
    if is_constant_in_group:
        bins = bins[partition.group]
    expected = pytest.approx(group_size if is_constant_in_group else 1, abs=0.1)
    assert partition.compute_binned_design_effect(bins) == expected
    assert partition.compute_mean_design_effect(bins, np.ones(len(partition), bool)) == expected
    assert extrapolate_design_effect(bins - bins.mean(), partition.group, partition.group) == expected


def test_extrapolated_design_effect_uses_the_other_group_sizes():
    group = make_partition(4).group
    residuals = np.where(group % 2, 1.0, -1.0)
    assert extrapolate_design_effect(residuals, group, make_partition(7).group) == pytest.approx(7)


@pytest.mark.parametrize("test_group_count", [0, 10])
def test_weight_of_a_large_group_is_capped(test_group_count):
    group = np.append(np.arange(50), np.full(100, 50))
    partition = Partition(is_test=group < test_group_count, fold=group % 5, group=group, fold_count=5)
    assert partition.weight.tolist() == [1] * 50 + [0.1] * 100


def test_hashes_are_stable():
    number = Column("number", ColumnKind.NUMBER, np.array([0.1, -0.0, np.nan, 2.0**50 + 1]))
    text = Column.from_text("text", pa.array(["a", "é", None, ""]))
    embedding = Column("vector", ColumnKind.EMBEDDING, np.array([[1, 2], [0, 0], [np.nan] * 2, [-1, 3]], np.float32))
    row_hashes = hash_rows([number, text, embedding], 4)
    assert row_hashes.tolist() == [
        6131522878050709046,
        14427813444338460957,
        15814724821993002726,
        14644382633284869747,
    ]
    assert hash_text("holdout") == 1212226611958562263
    assert hash_to_uniform(row_hashes, "salt")[0] == 0.49101201113959647
