"""Parses the rows of the model `holdout_inputs`, which macros/comparisons/inputs.sql writes."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

from dbt_holdout.core.settings import Settings
from dbt_holdout.core.side import Side
from dbt_holdout.sources.engine import KeyTemplates
from dbt_holdout.sources.source import Source

SIDE_SETTINGS = ("train", "test", "relation")
"""The settings that only dbt has. The macros have already resolved them to sources."""
EPHEMERAL_PREFIX = "__dbt__cte__"
"""dbt refers to an ephemeral model by a common table expression with this prefix."""


@dataclass(frozen=True)
class ComparisonInput:
    """The settings and the sources of one declared comparison."""

    settings: Settings
    train: Source
    test: Source

    @classmethod
    def from_payload(cls, payload: Mapping[str, Any], ephemeral_ctes: Sequence[str]) -> Self:
        """Parse a comparison's payload. `ephemeral_ctes` are the definitions of all ephemeral inputs."""
        values = {name: value for name, value in payload["settings"].items() if name not in SIDE_SETTINGS}
        return cls(
            settings=Settings(**values),
            train=_parse_source(payload, Side.TRAIN, ephemeral_ctes),
            test=_parse_source(payload, Side.TEST, ephemeral_ctes),
        )


@dataclass(frozen=True)
class BuildInputs:
    """The comparisons of one dbt build, and what they share."""

    comparisons: list[ComparisonInput]
    key_templates: KeyTemplates
    staging_root: str
    """The parent of this target's staging directories."""
    is_sampled: bool
    """Whether dbt's --sample filtered the sides."""
    previous_results: str | None
    """The relation of the previous build's `holdout_results`, if it may be reused."""

    @classmethod
    def from_rows(cls, rows: Sequence[Mapping[str, Any]]) -> Self:
        """Parse all rows of `holdout_inputs`, which may be in any order."""
        payloads_by_kind = defaultdict(list)
        for row in sorted(rows, key=itemgetter("position")):
            payloads_by_kind[row["kind"]].append(json.loads(row["payload"]))

        [run] = payloads_by_kind["run"]
        ephemeral_ctes = payloads_by_kind["ephemeral"]
        comparisons = [
            ComparisonInput.from_payload(payload, ephemeral_ctes) for payload in payloads_by_kind["comparison"]
        ]
        return cls(
            comparisons=comparisons,
            key_templates=KeyTemplates(**run["templates"]),
            staging_root=run["staging_root"],
            is_sampled=run["is_sampled"],
            previous_results=run["previous_results"],
        )


def _parse_source(payload: Mapping[str, Any], side: Side, ephemeral_ctes: Sequence[str]) -> Source:
    """Build the source of `side`. An ephemeral model becomes a subquery that defines it."""
    location = payload[side.label]
    relation = location["relation"]
    if relation and EPHEMERAL_PREFIX in relation:
        relation = f"(with {', '.join(ephemeral_ctes)} select * from {relation})"
    return Source(side.label, label=location["label"], relation=relation, path=location["path"])
