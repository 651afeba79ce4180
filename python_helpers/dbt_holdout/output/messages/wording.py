"""The type that pairs a finding code with its two sentences."""

from collections.abc import Callable
from dataclasses import dataclass

from dbt_holdout.core.finding import Finding
from dbt_holdout.core.formatting import format_name

type Writer = Callable[[Finding], str]


@dataclass(frozen=True)
class Wording:
    """How the findings of one code are written."""

    describe: Writer
    """Returns `holdout_problems.finding`: a sentence that names its column, with sizes that a user can check."""
    advise: Writer
    """Returns `holdout_problems.action`: an imperative sentence that names its object."""

    @classmethod
    def from_templates(cls, description: str | Writer, action: str | Writer) -> Wording:
        """Build a wording from functions, or from templates in which `{name}` stands for the finding's column."""
        return cls(_make_writer(description), _make_writer(action))


def _make_writer(template: str | Writer) -> Writer:
    """Return a function that fills `template`, or `template` itself if it is already a function."""
    if callable(template):
        return template
    return lambda finding: template.format(name=format_name(finding.feature))
