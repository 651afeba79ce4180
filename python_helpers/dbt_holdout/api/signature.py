"""Adds every setting to a function's signature and docstring, from their one definition in `Settings`."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any

from dbt_holdout.core.settings import Settings

SETTINGS_PLACEHOLDER = "**settings\n"
DOCSTRING_WIDTH = 100


def document_settings[Function: Callable[..., Any]](function: Function) -> Function:
    """Replace `**settings` with a keyword for each setting, in what `help` and notebooks show for `function`."""
    signature = inspect.signature(function)
    parameters = [
        parameter for parameter in signature.parameters.values() if parameter.kind is not parameter.VAR_KEYWORD
    ]
    entries = []
    for name, field in Settings.model_fields.items():
        default = field.get_default(call_default_factory=True)
        # None selects any setting's default, and reads better than an empty collection.
        shown_default = None if default in ((), {}) else default
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=shown_default))
        description = textwrap.fill(str(field.description), DOCSTRING_WIDTH)
        entries.append(f"{name}\n{textwrap.indent(description, '    ')}\n")
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    if function.__doc__:
        function.__doc__ = function.__doc__.replace(SETTINGS_PLACEHOLDER, "".join(entries))
    return function
