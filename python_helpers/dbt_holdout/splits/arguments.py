"""Validate the split functions' arguments, with the same rules and messages as macros/splits/arguments.sql."""

import numbers

import numpy as np

# The hash has 60 bits, so further buckets would stay empty.
MAX_BUCKET_COUNT = 2**60
# The percentage that an error message uses as its example, when the invalid share is not itself a percentage.
EXAMPLE_PERCENT = 20
USE_MD5 = "Use the default method, md5."


def make_argument_error(caller: str, rule: str, value: object, fix: str) -> ValueError:
    """Build the error for an argument of the function `caller` whose `value` violates `rule`."""
    return ValueError(f"holdout.{caller}: {rule}, got {value!r}. {fix}")


def validate_salt(caller: str, salt: str | int) -> str:
    """Return `salt` as text, or raise ValueError unless it is an integer or valid Unicode text."""
    if isinstance(salt, bool) or not isinstance(salt, str | numbers.Integral):
        raise make_argument_error(caller, "salt must be text", salt, "Write it in quotes, such as salt='v2'.")
    text = str(salt)
    try:
        text.encode()
    except UnicodeEncodeError:
        raise make_argument_error(caller, "salt must be valid Unicode", salt, "Remove the lone surrogate.") from None
    return text


def validate_share(caller: str, name: str, share: float) -> float:
    """Return the argument `name` as a float, or raise ValueError unless it is a number from 0 to 1."""
    if isinstance(share, bool) or not isinstance(share, numbers.Real):
        rule = f"{name} must be a number between 0 and 1"
        raise make_argument_error(caller, rule, share, "For 20%, write 0.2, without quotes.")
    number = float(share)
    if not 0 <= number <= 1:
        percent = number if 1 < number <= 100 else EXAMPLE_PERCENT
        fix = f"For {percent:g}%, write {percent / 100:g}."
        raise make_argument_error(caller, f"{name} must be between 0 and 1", share, fix)
    return number


def validate_count(caller: str, name: str, count: int, minimum: int) -> int:
    """Return the argument `name` as an int, or raise ValueError unless it is an integer from `minimum` to 2**60."""
    is_integer = isinstance(count, int | np.integer) and not isinstance(count, bool)
    if not is_integer or not minimum <= count <= MAX_BUCKET_COUNT:
        rule = f"{name} must be a whole number from {minimum} to 2^60"
        raise make_argument_error(caller, rule, count, f"Write, for example, {name}=10.")
    return int(count)


def validate_method(method: str, part_count: int, salt: str) -> None:
    """Raise ValueError unless `method` exists, and supports `salt` and a key of `part_count` columns."""
    if method not in ("md5", "crc32"):
        raise make_argument_error("split", "method must be 'md5' or 'crc32'", method, "Leave it out to use md5.")
    if method == "crc32" and part_count > 1:
        raise make_argument_error("split", "method='crc32' takes one key column", part_count, USE_MD5)
    if method == "crc32" and salt:
        raise make_argument_error("split", "method='crc32' takes no salt", salt, USE_MD5)
