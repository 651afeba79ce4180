"""Regenerates the generated macros, and writes INTERFACE to the library and to the dbt package.

Run this file after editing the settings, the adapters, or a comparison's macro or model.

INTERFACE is the version and a digest of the dbt package alone. If two commits have the same dbt package, the library
of either works with it, so other edits to the library need no new digest.
"""

import hashlib
import re
from pathlib import Path

import generated_macros

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
LIBRARY_FILE = REPOSITORY_ROOT / "python_helpers/dbt_holdout/__init__.py"
MODEL_FILE = REPOSITORY_ROOT / "python_models/adversary/holdout_results.py"
DIGESTED_PATTERNS = ["macros/comparisons/*.sql", "models/*/holdout_*.sql", "python_models/*/holdout_*.py"]
INTERFACE_LINE = re.compile(r'^INTERFACE = "(.*)"', re.MULTILINE)
VERSION_LINE = re.compile(r'^__version__ = "(.*)"', re.MULTILINE)


def read_file(path):
    return path.read_text(encoding="utf-8")


def compute_interface():
    version = VERSION_LINE.search(read_file(LIBRARY_FILE))[1]
    paths = [path for pattern in DIGESTED_PATTERNS for path in REPOSITORY_ROOT.glob(pattern)]
    texts = [INTERFACE_LINE.sub("", read_file(path)) for path in sorted(paths, key=Path.as_posix)]
    digest = hashlib.sha256("\0".join(texts).encode()).hexdigest()
    return f"{version}+{digest[:8]}"


def read_interface(path):
    return INTERFACE_LINE.search(read_file(path))[1]


def write_interface(interface):
    for path in (LIBRARY_FILE, MODEL_FILE):
        path.write_text(INTERFACE_LINE.sub(f'INTERFACE = "{interface}"', read_file(path)), encoding="utf-8")


if __name__ == "__main__":
    generated_macros.write_files()
    write_interface(compute_interface())
    print(read_interface(LIBRARY_FILE))
