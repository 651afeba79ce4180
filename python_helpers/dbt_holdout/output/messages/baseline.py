"""Sentences for the findings on train's own periods."""

from dbt_holdout.core.finding import Finding
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.formatting import format_list, format_name
from dbt_holdout.output.messages.wording import Wording


def _describe_incident(finding: Finding) -> str:
    """Name the column and the train periods of an incident."""
    periods = finding.values["periods"]
    noun = "period" if len(periods) == 1 else "periods"
    return (
        f"{format_name(finding.feature)} is null, stuck or in another unit in train's {noun} "
        f"starting {format_list(periods)}, which the baseline leaves out."
    )


WORDINGS: dict[FindingCode, Wording] = {
    FindingCode.BASELINE_INCIDENT: Wording.from_templates(
        _describe_incident, "Nothing, unless the model learnt from those rows: then repair {name} there and retrain."
    ),
}
