"""Ranking findings, registering a check, and the documentation of the codes."""

import math
import re

import pytest
from dbt_holdout import compare
from dbt_holdout.checks import registry
from dbt_holdout.core.decision import Decision
from dbt_holdout.core.finding import Change, Finding, Severity
from dbt_holdout.core.finding_code import FindingCode
from dbt_holdout.core.harm import HarmReason, HarmReasonCode
from dbt_holdout.core.tables import Harm, Verdict
from dbt_holdout.output.messages.findings import WORDINGS, advise_on_finding, describe_finding
from dbt_holdout.pipeline.verdict import assign_costs, rank_findings
from dbt_project import REPOSITORY_ROOT
from pairs import compare_queries, get_codes
from test_monitoring import make_months


def test_an_undeclared_group_outranks_a_larger_failure_but_not_a_costly_one():
    group = Finding(FindingCode.UNDECLARED_GROUP, Severity.NOTE, "person")
    entities = Finding(FindingCode.JOINT_DRIFT, Severity.FAIL, "person", size=0.6, cause=group)
    larger = Finding(FindingCode.NEW_VALUES, Severity.FAIL, "name", size=1.0)
    costly = Finding(FindingCode.LOCATION_SHIFT, Severity.FAIL, "spend", size=0.1, cost=0.2)
    assert rank_findings([group, larger, entities, costly]) == [costly, entities, larger, group]


def test_a_cost_goes_to_the_most_specific_failure_of_its_feature():
    joint = Finding(FindingCode.JOINT_DRIFT, Severity.FAIL, "x", size=0.5)
    column = Finding(FindingCode.NULL_SHARE_INCREASE, Severity.FAIL, "x", size=0.1)
    costs = {finding.code: finding.cost for finding in assign_costs([joint, column], {"x": 0.3})}
    assert costs == {"joint_drift": None, "null_share_increase": 0.3}


def test_a_registered_check_runs_on_the_summary_every_period_and_every_segment(monkeypatch):
    def check_always(evidence):
        yield Finding(FindingCode.MISSING_COLUMN, Severity.FAIL, "w", {"missing_count": 1, "test_only_columns": []})

    monkeypatch.setattr(registry, "CHECKS", (*registry.CHECKS, check_always))
    result = compare(make_months(5), train_where="day < '2023-04-01'", time="day", by="plan", key="id", folds=2)
    assert get_codes(result)[0] == ("missing_column", "w")
    assert result.periods.top_feature.tolist() == ["w"] * 8


def compare_with_note(monkeypatch, note, test=None, **settings):
    monkeypatch.setattr(registry, "CHECKS", (*registry.CHECKS, lambda evidence: [note]))
    return compare_queries(test=test, folds=2, **settings)


@pytest.mark.parametrize(("sizes", "verdict"), [((2000, 1000), "same"), ((60, 60), "inconclusive")])
def test_a_note_that_requires_a_decision_leads_the_action(monkeypatch, sizes, verdict):
    note = Finding(FindingCode.ASSUMED_LABEL, Severity.NOTE, "label", requires_decision=True)
    result = compare_with_note(monkeypatch, note, sizes=sizes)
    assert (result.verdict, result.action) == (verdict, advise_on_finding(note))
    assert describe_finding(note) in result.message


@pytest.mark.parametrize("requires_decision", [False, True])
def test_the_report_trusts_a_test_set_only_if_no_note_requires_a_decision(monkeypatch, tmp_path, requires_decision):
    note = Finding(FindingCode.ASSUMED_LABEL, Severity.NOTE, "label", requires_decision=requires_decision)
    page = compare_with_note(monkeypatch, note).report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert ("No check found a reason to distrust it" in page) != requires_decision


def test_a_failure_leads_the_action_before_any_note(monkeypatch):
    note = Finding(FindingCode.ASSUMED_LABEL, Severity.NOTE, "label", size=1.0, requires_decision=True)
    result = compare_with_note(monkeypatch, note, "id, x + 1 as x, y, plan")
    assert result.problems.feature[0] == "x"
    assert result.action == result.problems.action[0]


def test_if_the_summary_asks_for_nothing_then_no_problem_asks_for_anything(monkeypatch):
    result = compare_with_note(monkeypatch, Finding(FindingCode.ASSUMED_LABEL, Severity.NOTE, "label"))
    assert result.action.startswith("Nothing")
    assert result.problems.action.str.startswith("Nothing").tolist() == [True]


def test_a_decision_survives_its_json():
    change = Change(FindingCode.RANGE_SHARE_CHANGE, "x", {"low": -math.inf, "levels": ("a", "b")})
    cause = Finding(change.code, Severity.FAIL, "x", {"baseline_ratio": 2.5}, 0.3, 0.1, change)
    advice = Finding(FindingCode.SEGMENT_DRIFT, Severity.FAIL, cause=cause)
    decision = Decision(Verdict.DRIFTED, cause, advice, None, Harm.UNKNOWN, HarmReason(HarmReasonCode.LEAK), "x")
    restored = Decision.from_json(decision.to_json())
    assert restored == decision
    assert restored.cause.code is FindingCode.RANGE_SHARE_CHANGE


def test_every_code_has_a_wording_and_is_documented_under_its_kind():
    assert set(WORDINGS) == set(FindingCode)
    page = (REPOSITORY_ROOT / "docs/problems.md").read_text(encoding="utf-8")
    documented = set()
    for kind, section in re.findall(r"^## `(\w+)`(.*?)(?=^## |\Z)", page, re.DOTALL | re.MULTILINE):
        documented |= {(kind, code) for code in re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE) if code != "code"}
    assert documented == {(code.kind, code) for code in FindingCode if code is not FindingCode.NO_DRIFT}
