"""Lets dbt-spark run Python models under `method: session`. By default it submits them only to Databricks."""

from typing import Any

from dbt.adapters.base import PythonJobHelper
from dbt.adapters.spark.impl import SparkAdapter
lazy from pyspark.sql import SparkSession

WRITE_CALL = 'df.write.mode("overwrite").format("{}")'
"""The start of the statement that dbt-spark appends to a model, with a placeholder for the file format."""


class SessionJobHelper(PythonJobHelper):
    """Run a compiled Python model on the active Spark session."""

    def __init__(self, parsed_model: dict[str, Any], credential: Any) -> None:
        """Keep the model's name and file format. dbt defines this signature."""
        self.model_name = parsed_model["alias"]
        self.file_format = parsed_model["config"].get("file_format")

    def submit(self, compiled_code: str) -> None:
        """Execute `compiled_code`, which also writes the model's table."""
        session = SparkSession.builder.getOrCreate()
        # dbt-spark defaults to Delta, which plain Spark lacks. Use the session's default, as SQL models do.
        file_format = self.file_format or session.conf.get("spark.sql.sources.default")
        code = compiled_code.replace(WRITE_CALL.format("delta"), WRITE_CALL.format(file_format))
        exec(compile(code, self.model_name, "exec"), {"spark": session})


def install() -> None:
    """Make `SessionJobHelper` the default submission method under `method: session`, and under no other."""
    get_original_helpers = SparkAdapter.python_submission_helpers.fget  # type: ignore[attr-defined]

    def get_helpers(adapter: SparkAdapter) -> dict[str, type[PythonJobHelper]]:
        """Return the job helpers by submission method."""
        helpers = get_original_helpers(adapter)
        if adapter.config.credentials.method != "session":
            return helpers
        return helpers | {adapter.default_python_submission_method: SessionJobHelper}

    SparkAdapter.python_submission_helpers = property(get_helpers)  # type: ignore[method-assign, assignment]
