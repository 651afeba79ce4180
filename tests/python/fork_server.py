"""Preloaded by the process from which every dbt command is forked, so that work common to all commands is done once.

A small command spends most of its time on imports, and on parsing and compiling the same macros.
"""

import gc
import hashlib
import marshal
import os
import sys
import tempfile
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from dbt.cli.main import dbtRunner
from dbt.plugins import manager
from dbt_common.clients.jinja import MacroFuzzEnvironment
from dbt_common.tests import enable_test_caching

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
CACHE_TAG = f"{sys.implementation.cache_tag}-{version('jinja2')}-{version('dbt-common')}"
CACHE_DIRECTORY = REPOSITORY_ROOT / ".macro_cache" / CACHE_TAG
PRELOADED_MODULES = ["dbt.task.build", "dbt.task.run_operation", "dbt_holdout.dbt.results", "dbt_holdout.dbt.report"]
# Commands are short-lived, so frequent garbage collection would cost time and free little.
GC_THRESHOLD = 100_000


def install_macro_cache():
    """Make dbt cache each macro's compiled code on disk, keyed by a digest of its source."""
    compile_uncached = MacroFuzzEnvironment.compile
    environments = {}
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)

    @cache
    def load_or_compile(environment_type, source):
        digest = hashlib.sha256(f"{environment_type.__name__} {source}".encode()).hexdigest()
        cache_path = CACHE_DIRECTORY / digest
        with suppress(OSError, EOFError, ValueError):
            return marshal.loads(cache_path.read_bytes())
        code = compile_uncached(environments[environment_type], source)
        # A model's source seldom recurs, so it is not worth a file.
        if "endmacro" in source or "endmaterialization" in source:
            cache_path.write_bytes(marshal.dumps(code))
        return code

    def compile_cached(environment, source):
        environments.setdefault(type(environment), environment)
        return load_or_compile(type(environment), source)

    MacroFuzzEnvironment.compile = compile_cached


def parse_package():
    """Run `dbt parse` on this package, to fill dbt's in-memory caches."""
    with tempfile.TemporaryDirectory() as output_directory:
        input_flags = ["--project-dir", str(REPOSITORY_ROOT), "--profiles-dir", str(REPOSITORY_ROOT)]
        output_flags = ["--target-path", output_directory, "--log-path", output_directory]
        quiet_flags = ["--log-level", "none", "--log-level-file", "none", "--no-write-json"]
        # The static parser starts threads. A forked process does not inherit them, and would wait for them forever.
        dbtRunner().invoke(["parse", "--no-static-parser", *input_flags, *output_flags, *quiet_flags])


def unload_library():
    """Remove `dbt_holdout`, but not its dependencies, from `sys.modules` and from dbt's plugin cache.

    Each command then imports it as a user's command does: after the adapter, and from its own `sys.path`.
    """
    library_modules = [name for name in sys.modules if name.partition(".")[0] == "dbt_holdout"]
    for name in library_modules:
        del sys.modules[name]
    manager._MODULES_CACHE = None
    manager._get_dbt_modules.cache_clear()


os.environ["DBT_SEND_ANONYMOUS_USAGE_STATS"] = "false"
gc.disable()
enable_test_caching()
install_macro_cache()
parse_package()
for module_name in PRELOADED_MODULES:
    import_module(module_name)
unload_library()
gc.freeze()
gc.set_threshold(GC_THRESHOLD)
gc.enable()
