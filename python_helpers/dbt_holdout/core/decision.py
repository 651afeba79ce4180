"""The outcome of the checks."""

import json
from dataclasses import asdict, dataclass
from functools import cache

from pydantic import TypeAdapter

from dbt_holdout.core.finding import Finding
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.harm import HarmReason
from dbt_holdout.core.tables import Harm, Verdict


@dataclass(frozen=True)
class Decision:
    """A verdict, with the findings that its message and action are written from.

    Attributes
    ----------
    cause
        The finding that explains the verdict.
    advice
        The finding whose action comes next, or None if the model is harmed and no finding explains it.
    note
        If nothing fails, the note that the message adds: the one that leads the action, or else the largest.
    harm, harm_reason
        None if the comparison has no target.
    top_feature
        The column that is most to blame, if any.
    failures
        The code and the feature of every finding that fails.
    """

    verdict: Verdict
    cause: Finding
    advice: Finding | None
    note: Finding | None = None
    harm: Harm | None = None
    harm_reason: HarmReason | None = None
    top_feature: str | None = None
    failures: tuple[tuple[FindingCode, str | None], ...] = ()

    @property
    def requires_action(self) -> bool:
        """Whether the user has anything to fix or decide. If not, the action starts with "Nothing"."""
        return self.advice is None or self.advice.requires_action or self.harm is Harm.HARMFUL

    @classmethod
    def from_json(cls, text: str) -> Decision:
        """Parse the result of `to_json`."""
        return _get_adapter().validate_python(json.loads(text))

    def to_json(self) -> str:
        """Serialise the decision, for a later build that does not recompute its period."""
        # Unlike pydantic's own JSON, this keeps an infinity in a finding's values.
        return json.dumps(asdict(self))


@cache
def _get_adapter() -> TypeAdapter[Decision]:
    """Build pydantic's validator at its first use, since most comparisons never need it."""
    return TypeAdapter(Decision)
