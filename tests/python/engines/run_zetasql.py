"""A script for the stand-ins' environment: reads a JSON list of queries, and prints each one's rows or error."""

import json
import sys

from zetasql.api import CatalogBuilder, PreparedQuery
from zetasql.core.exceptions import ServerError
from zetasql.types import AnalyzerOptions, LanguageOptions, ProductMode, ZetaSQLBuiltinFunctionOptions

language = LanguageOptions.maximum_features()
language.product_mode = ProductMode.PRODUCT_EXTERNAL
functions = ZetaSQLBuiltinFunctionOptions(language_options=language)
catalog = CatalogBuilder("bigquery").with_builtin_functions(functions).build()
options = AnalyzerOptions(language_options=language)


def run_query(sql):
    """Return the rows of `sql` as dicts, or its error message."""
    builder = PreparedQuery.builder().set_analyzer_options(options).set_catalog(catalog)
    try:
        with builder.set_sql(f"select to_json_string(result) from ({sql}) as result").prepare() as query:
            table = query.execute().content.table_data
            return [json.loads(row.cell[0].string_value) for row in table.row] if table else []
    except ServerError as error:
        return str(error)


json.dump([run_query(sql) for sql in json.load(sys.stdin)], sys.stdout)
