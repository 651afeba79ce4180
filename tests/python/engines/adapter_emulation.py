"""Make a project on one adapter render the package's SQL for another."""

import re

from dbt_project import REPOSITORY_ROOT


def find_adapter_macros():
    """Return the prefix and the name of each adapter-specific macro of the package."""
    source = "".join(path.read_text(encoding="utf-8") for path in (REPOSITORY_ROOT / "macros").rglob("*.sql"))
    return set(re.findall(r"macro ([a-z]+)__(\w+)\(", source))


def emulate_adapter(project, adapter, host_adapter, parent_adapter="default"):
    """Make `project`, whose real adapter is `host_adapter`, dispatch the package's macros as `adapter` would.

    `parent_adapter` is the adapter that dbt's dispatch falls back to from `adapter`.
    """
    adapter_macros = find_adapter_macros()
    names = {name for prefix, name in adapter_macros if prefix in (adapter, host_adapter)}
    overrides = []
    for name in sorted(names):
        prefixes = [prefix for prefix in (adapter, parent_adapter, "default") if (prefix, name) in adapter_macros]
        if prefixes:
            body = f"{{{{ return(holdout.{prefixes[0]}__{name}(*varargs)) }}}}"
            overrides.append(f"{{% macro {host_adapter}__{name}() %}}{body}{{% endmacro %}}")
    project.override_macros("\n".join(overrides))
