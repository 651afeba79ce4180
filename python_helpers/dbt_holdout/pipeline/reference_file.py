"""Saves and loads a reference.

The file is a ZIP archive of `manifest.json` and some tables in Arrow's IPC format. It holds no code and no pickle.
"""

import json
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from dbt_holdout import __version__
from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.files import replace_atomically
from dbt_holdout.core.finding import Finding
from dbt_holdout.core.settings import Settings
from dbt_holdout.pipeline.reference import Reference
from dbt_holdout.pipeline.row_digests import RowDigests
from dbt_holdout.sources.engine import Engine, SqlColumn
from dbt_holdout.sources.filters import has_subquery
from dbt_holdout.sources.query import TableSchema
from dbt_holdout.sources.sampling import RawSample, SideSize

FORMAT_NAME = "holdout-reference"
FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"
FILTER_DIALECT = "duckdb"
READ_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
    EOFError,
    LookupError,
    ValueError,
    RuntimeError,
    OSError,
)
"""What the ZIP, JSON, pydantic and Arrow readers raise on a damaged file."""


@dataclass(frozen=True)
class SavedReference:
    """A reference, with what the Python interface needs besides.

    Attributes
    ----------
    label
        The train table or file, as the user gave it.
    sample_positions
        `row_key`, and `row`, the position in the train table, for the sampled rows.
    estimator_name
        The class of the user's classifier, which cannot be saved.
    """

    reference: Reference
    label: str
    sample_positions: pa.Table
    estimator_name: str | None


class _ColumnEntry(BaseModel):
    """A train column in the manifest. Its SQL is built again on loading, so that the file supplies none."""

    name: str
    type_name: str
    is_categorical: bool


class _Manifest(BaseModel):
    """`manifest.json` of format 1."""

    format: str = FORMAT_NAME
    format_version: int = FORMAT_VERSION
    package_version: str = __version__
    settings: dict[str, Any]
    estimator_name: str | None
    label: str
    description: str
    columns: list[_ColumnEntry]
    is_text_file: bool
    declared_text_names: list[str]
    row_count: int
    row_bytes: float
    segments: list[str]
    file_findings: list[Finding]
    digest_feature_groups: list[list[str]] | None
    digest_sample_checksums: list[int] | None


def write_reference(saved: SavedReference, path: Path) -> None:
    """Write `saved` to `path` atomically.

    Raises
    ------
    ComparisonError
        If `test_where` has a subquery, or if the file cannot be written.
    """
    reference = saved.reference
    _validate_test_filter(reference.settings)
    tables = {"sample": reference.sample.rows, "positions": saved.sample_positions}
    if reference.day_counts is not None:
        tables["day_counts"] = pa.Table.from_pandas(reference.day_counts).replace_schema_metadata()
    if reference.digests:
        tables["digests"] = reference.digests.rows
    try:
        with replace_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
            archive.writestr(MANIFEST_NAME, _make_manifest(saved).model_dump_json(indent=2))
            for name, table in tables.items():
                options = pa.ipc.IpcWriteOptions(compression="zstd")
                with (
                    archive.open(f"{name}.arrows", "w", force_zip64=True) as file,
                    pa.ipc.new_stream(file, table.schema, options=options) as writer,
                ):
                    writer.write_table(table)
    except OSError as error:
        raise ComparisonError(
            f"The reference could not be saved to {path}: {error.strerror}. "
            "Choose a file in a writable directory with free space."
        ) from None


def read_reference(path: Path, engine: Engine) -> SavedReference:
    """Read the reference in `path`. `engine` builds the SQL for its columns.

    Raises
    ------
    ComparisonError
        If the file is missing or damaged, or has a newer format.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            saved = _read_archive(archive, path, engine)
    except ComparisonError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ComparisonError(f"The reference {path} cannot be opened: {error.strerror}. Check the path.") from None
    except READ_ERRORS:
        raise ComparisonError(
            f"The file {path} is damaged, or is not a holdout reference. Copy it again, or fit and save it again."
        ) from None
    _validate_test_filter(saved.reference.settings)
    return saved


def _make_manifest(saved: SavedReference) -> _Manifest:
    """Collect everything but the tables."""
    reference = saved.reference
    schema, size, digests = reference.sample.schema, reference.sample.size, reference.digests
    return _Manifest(
        settings=reference.settings.model_dump(mode="json"),
        estimator_name=saved.estimator_name,
        label=saved.label,
        description=schema.description,
        columns=[_make_column_entry(column) for column in schema.columns],
        is_text_file=schema.is_text_file,
        declared_text_names=list(schema.declared_text_names),
        row_count=size.row_count,
        row_bytes=size.row_bytes,
        segments=reference.segments,
        file_findings=list(reference.file_findings),
        digest_feature_groups=digests.feature_groups if digests else None,
        digest_sample_checksums=digests.sample_checksums if digests else None,
    )


def _read_archive(archive: zipfile.ZipFile, path: Path, engine: Engine) -> SavedReference:
    """Check the format, and read the manifest and the tables."""
    manifest = _read_manifest(archive, path)
    settings = Settings.model_validate(manifest.settings)
    columns = tuple(_make_column(entry, engine) for entry in manifest.columns)
    schema = TableSchema(manifest.description, columns, manifest.is_text_file, tuple(manifest.declared_text_names))
    sample = RawSample(_read_table(archive, "sample"), SideSize(manifest.row_count, manifest.row_bytes), schema)
    day_counts = _read_table(archive, "day_counts").to_pandas() if settings.time or settings.by else None
    digests = None
    if manifest.digest_feature_groups is not None and manifest.digest_sample_checksums is not None:
        digest_rows = _read_table(archive, "digests")
        digests = RowDigests(manifest.digest_feature_groups, digest_rows, manifest.digest_sample_checksums)
    reference = Reference(settings, sample, manifest.segments, day_counts, tuple(manifest.file_findings), digests)
    return SavedReference(reference, manifest.label, _read_table(archive, "positions"), manifest.estimator_name)


def _read_manifest(archive: zipfile.ZipFile, path: Path) -> _Manifest:
    """Read the manifest, unless its format is newer than this release knows."""
    fields = json.loads(archive.read(MANIFEST_NAME))
    if not isinstance(fields, dict) or fields["format"] != FORMAT_NAME or not isinstance(fields["format_version"], int):
        raise ValueError("The manifest is not that of a reference.")
    if fields["format_version"] > FORMAT_VERSION:
        raise ComparisonError(
            f"The reference {path} has format {fields['format_version']}, but holdout {__version__} reads up to "
            f"format {FORMAT_VERSION}. Upgrade holdout, or fit the reference again with this version."
        )
    return _Manifest.model_validate(fields)


def _read_table(archive: zipfile.ZipFile, name: str) -> pa.Table:
    """Read one table. The archive verifies its checksum, and Arrow its structure."""
    table = pa.ipc.open_stream(archive.read(f"{name}.arrows")).read_all()
    table.validate(full=True)
    return table


def _make_column_entry(column: SqlColumn) -> _ColumnEntry:
    """Describe a train column. An enum's type name lists values that may not be in the sample, so they are omitted."""
    type_name = "enum" if column.type_name.startswith("enum(") else column.type_name
    return _ColumnEntry(name=column.name, type_name=type_name, is_categorical=column.is_categorical)


def _make_column(entry: _ColumnEntry, engine: Engine) -> SqlColumn:
    """Rebuild a train column from its name and type."""
    return replace(engine.make_column(entry.name, entry.type_name), is_categorical=entry.is_categorical)


def _validate_test_filter(settings: Settings) -> None:
    """Refuse a `test_where` that could read anything but the batch, because a loaded reference runs it."""
    if settings.test_where and has_subquery(settings.test_where, FILTER_DIALECT):
        raise ComparisonError(
            "The test_where of a saved reference must be a plain condition on the batch's columns, with no subquery. "
            "Filter each batch before comparing it instead."
        )
