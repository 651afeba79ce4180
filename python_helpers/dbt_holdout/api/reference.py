"""`fit_reference()` and `load_reference()`: train, prepared once for any number of batches."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from dbt_holdout.api.result import Result
from dbt_holdout.api.session import LocalSession, RunOptions, open_session
from dbt_holdout.api.signature import document_settings
from dbt_holdout.core.errors import ComparisonError
from dbt_holdout.core.progress import Step
from dbt_holdout.core.settings import Settings
from dbt_holdout.core.side import Side
from dbt_holdout.pipeline.comparison import compare_batch
from dbt_holdout.pipeline.reference import Reference, build_reference
from dbt_holdout.pipeline.reference_file import SavedReference, read_reference, write_reference
from dbt_holdout.pipeline.roles import assign_roles, validate_setting_columns
from dbt_holdout.pipeline.row_digests import compute_row_digests
from dbt_holdout.pipeline.sides import open_sides, open_test_side, prepare_batch
from dbt_holdout.sources.row_positions import fetch_row_positions
from dbt_holdout.sources.snapshots import TableSnapshot, build_sample_relation


class FittedReference:
    """Train and the settings, ready to be compared with batches. `fit_reference` and `load_reference` return one."""

    def __init__(self, saved: SavedReference, options: RunOptions, snapshot: TableSnapshot | None = None) -> None:
        self._saved = saved
        self._options = options
        self._snapshot = snapshot

    def compare(self, batch: Any) -> Result:
        """Compare `batch` with train, as `compare(train, batch)` does with the same settings.

        Parameters
        ----------
        batch
            A pandas, Polars or Arrow table, or a file's path.

        Returns
        -------
        Result
            From a loaded reference, `scores` covers the batch and train's sampled rows.
        """
        with open_session(self._options) as session:
            engine = session.engine
            reference = self._open_reference(session)
            settings, schema = reference.settings, reference.sample.schema
            roles = assign_roles(settings, [schema], engine.dialect)
            aliases = {role.name: role.alias for role in roles if role.is_selected}
            train_relation = build_sample_relation(engine, reference.sample, aliases)

            source = engine.register_source(Side.TEST.label, batch)
            test_side = open_test_side(engine, settings, train_relation, source)
            comparison = compare_batch(
                reference, prepare_batch(schema, test_side, shares_relation=False), session.context
            )
            source_labels: dict[str, str | None] = {"train": self._saved.label, "test": source.label}
            return session.build_result(comparison, source_labels, self._saved.sample_positions)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the reference to `path`, atomically, and return the absolute path.

        The file holds sampled train rows, so protect it as you protect the train table.
        """
        absolute_path = Path(path).expanduser().resolve()
        saved = self._saved
        if self._snapshot:
            with open_session(self._options) as session:
                session.context.report_step(Step("hashing every train row"))
                digests = compute_row_digests(self._open_reference(session).sample)
            saved = replace(saved, reference=replace(saved.reference, digests=digests))
        write_reference(saved, absolute_path)
        return absolute_path

    def __repr__(self) -> str:
        sample = self._saved.reference.sample
        return f"<FittedReference: {sample.size.row_count:,} train rows, {len(sample.rows):,} sampled>"

    def _open_reference(self, session: LocalSession) -> Reference:
        """Return the reference, with a query for all of train on the session's engine if a snapshot has them."""
        reference = self._saved.reference
        if self._snapshot is None:
            return reference
        return replace(reference, sample=replace(reference.sample, query=self._snapshot.open(session.engine)))


@document_settings
def fit_reference(
    train: Any, *, estimator: Any = None, n_jobs: int | None = None, verbose: bool = True, **settings: Any
) -> FittedReference:
    """Sample and count `train` once, for comparing any number of batches with it.

    The models of the target and of train's own periods are fitted at the first batch, and reused by later ones.

    Parameters
    ----------
    train
        A pandas, Polars or Arrow table, or a file's path. Later changes to it do not affect the reference.
    estimator, n_jobs, verbose
        As for `compare`.
    **settings

    Returns
    -------
    FittedReference

    Raises
    ------
    ComparisonError
        A `ValueError` that names the cause and the fix.

    Examples
    --------
    >>> reference = fit_reference(train, key="customer_id", target="churned")  # doctest: +SKIP
    >>> reference.compare(batch).verdict  # doctest: +SKIP
    'same'
    """
    parsed_settings = Settings.from_mapping(settings)
    options = RunOptions(estimator, n_jobs, verbose)
    with open_session(options) as session:
        engine = session.engine
        source = engine.register_source(Side.TRAIN.label, train)
        [train_side] = open_sides(engine, parsed_settings, source)
        # A misspelt target would otherwise be compared as a feature until the first batch reveals the mistake.
        validate_setting_columns(parsed_settings, "target", [train_side.query.schema], "the train side")
        session.context.report_step(Step("sampling"))
        reference = build_reference(train_side)

        sample = reference.sample
        assert sample.query is not None
        positions = fetch_row_positions(engine, sample.query)
        positions = positions.filter(pc.is_in(positions["row_key"], sample.rows["row_key"].combine_chunks()))
        snapshot = None if sample.is_complete else TableSnapshot.from_query(engine, sample.query)
    estimator_name = None if estimator is None else type(estimator).__name__
    saved = SavedReference(replace(reference, sample=sample.detach()), source.label, positions, estimator_name)
    return FittedReference(saved, options, snapshot)


def load_reference(
    path: str | os.PathLike[str], *, estimator: Any = None, n_jobs: int | None = None, verbose: bool = True
) -> FittedReference:
    """Load a reference that `FittedReference.save` wrote.

    Parameters
    ----------
    path
        The file.
    estimator
        As for `compare`. A classifier is not saved, so a reference that was fitted with one needs it again.
    n_jobs, verbose
        As for `compare`.

    Raises
    ------
    ComparisonError
        If the file is missing or damaged, or if a later release wrote it in a newer format.
    """
    options = RunOptions(estimator, n_jobs, verbose)
    with open_session(options) as session:
        saved = read_reference(Path(path).expanduser(), session.engine)
    if saved.estimator_name and estimator is None:
        raise ComparisonError(
            f"The reference {path} was fitted with the estimator {saved.estimator_name}, which is not saved. "
            "Pass it again, as load_reference(path, estimator=...)."
        )
    return FittedReference(saved, options)
