"""A script for the stand-ins' environment: serves fakesnow on the host and port in its arguments.

It first adds two functions whose behaviour on Snowflake fakesnow does not reproduce.
"""

import sys

import uvicorn
from fakesnow.server import create_app
from sqlglot import exp
from sqlglot.dialects.snowflake import Snowflake

FUNCTION_PARSERS = Snowflake.Parser.FUNCTIONS
parse_standard_to_number = FUNCTION_PARSERS["TO_NUMBER"]


def parse_hash(arguments):
    """Parse hash() so that it returns a signed 64-bit integer, as on Snowflake. DuckDB's is unsigned."""
    unsigned_hash = exp.cast(exp.Anonymous(this="hash", expressions=arguments), "decimal(38, 0)")
    return exp.paren(unsigned_hash - 2**63)


def parse_to_number(arguments):
    """Parse to_number(), with support for a hexadecimal format."""
    digits, *options = arguments
    if not options or set(options[0].name) != {"X"}:
        return parse_standard_to_number(arguments)
    prefixed_digits = exp.DPipe(this=exp.Literal.string("0x"), expression=digits)
    # fakesnow converts a signed integer type to a decimal, which DuckDB cannot parse from hexadecimal.
    number = exp.Cast(this=prefixed_digits, to=exp.DataType(this=exp.DataType.Type.UBIGINT))
    return exp.cast(number, "decimal(38, 0)")


FUNCTION_PARSERS["HASH"] = parse_hash
FUNCTION_PARSERS["TO_NUMBER"] = parse_to_number
host, port = sys.argv[1:]
uvicorn.run(create_app(), host=host, port=int(port))
