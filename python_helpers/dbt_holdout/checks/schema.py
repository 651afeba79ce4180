"""Checks whether the sides have the same columns, and notes what was not compared."""

from collections.abc import Iterator

from dbt_holdout.checks.evidence import Evidence
from dbt_holdout.core.finding import Finding, Severity
from dbt_holdout.core.finding_code import FindingCode

MIN_CONSTANT_ROWS = 10
"""In fewer rows, every feature can be constant by chance."""


def check_schema(evidence: Evidence) -> Iterator[Finding]:
    """Yield failures for missing or constant features, and notes on formats and on columns that are not compared."""
    schema = evidence.schema
    yield from _check_missing_columns(evidence)
    for name in schema.test_only_columns:
        yield Finding(FindingCode.TEST_ONLY_COLUMN, Severity.NOTE, name)
    yield from _check_constant_features(evidence)
    yield from schema.file_findings
    for note in schema.format_notes:
        # Nothing would show a fault in a field that is not compared.
        requires_decision = note.code is FindingCode.OMITTED_FIELDS
        yield Finding(note.code, Severity.NOTE, note.feature, change=note, requires_decision=requires_decision)
    for name in schema.filter_columns:
        yield Finding(FindingCode.FILTER_COLUMN, Severity.NOTE, name)
    for name, kind in evidence.dataset.identifiers.items():
        yield Finding(FindingCode.IDENTIFIER_COLUMN, Severity.NOTE, name, {"identifier_kind": kind})


def _check_missing_columns(evidence: Evidence) -> Iterator[Finding]:
    """Fail each column that test lacks, unless it is the only one and may be the undeclared label.

    A new column in test suggests a renaming instead. With `time`, both sides come from one feed, which has lost it.
    """
    missing_columns = evidence.schema.train_only_columns
    can_be_label = not (evidence.settings.target or evidence.settings.time or evidence.schema.test_only_columns)
    if len(missing_columns) == 1 and can_be_label:
        yield Finding(FindingCode.ASSUMED_LABEL, Severity.NOTE, missing_columns[0], requires_decision=True)
        return
    values = {"missing_count": len(missing_columns), "test_only_columns": evidence.schema.test_only_columns}
    for name in missing_columns:
        yield Finding(FindingCode.MISSING_COLUMN, Severity.FAIL, name, values, size=1.0)


def _check_constant_features(evidence: Evidence) -> Iterator[Finding]:
    """Fail if every feature other than the identifiers is constant."""
    dataset = evidence.dataset
    features = {name: column for name, column in dataset.features.items() if name not in dataset.identifiers}
    has_enough_rows = len(dataset.partition) >= MIN_CONSTANT_ROWS
    if features and has_enough_rows and all(column.is_constant for column in features.values()):
        yield Finding(FindingCode.CONSTANT_FEATURES, Severity.FAIL, values={"features": list(features)}, size=1.0)
