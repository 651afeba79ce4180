"""Repeated timings of dbt builds and of peers, after a warm-up."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.pairs import Comparison, PairDirectory
from benchmarks.peers import Peer
from benchmarks.process import ResourceUsage
from benchmarks.project import Project
from benchmarks.shapes import Shape
from benchmarks.shapes.tuned import make_mixed

SMALL_SHAPE = Shape(make_mixed, 3000)


def write_shapes(path: Path, shapes: Sequence[Shape], seed: int) -> PairDirectory:
    """Write a pair for each of `shapes` into the directory `path`, with consecutive seeds."""
    directory = PairDirectory(path)
    truth_by_case = {}
    for index, shape in enumerate(shapes):
        case = f"{path.name}_{index}"
        truth_by_case[case] = shape.write_pair(directory, case, seed + index)
    directory.write_truth(truth_by_case)
    return directory


def create_project(
    directory: PairDirectory, comparisons: Sequence[Comparison], memory_limit: str | None = None
) -> Project:
    """Create a dbt project inside `directory` that declares `comparisons`."""
    project = Project(directory.path / "project", memory_limit=memory_limit)
    project.declare_comparisons(comparisons)
    return project


def warm_up(work_directory: Path, peers: Sequence[Peer]) -> None:
    """Run holdout and each peer once on a small pair, which compiles the bytecode of all that they import."""
    directory = write_shapes(work_directory / "warm_up", [SMALL_SHAPE], seed=0)
    comparisons = directory.list_comparisons()
    create_project(directory, comparisons).run_dbt("build")
    for peer in peers:
        peer.run_comparisons(comparisons, directory.path / "answers.jsonl")


def measure_build(project: Project, repeat_count: int) -> ResourceUsage:
    """Measure `dbt build` into an empty database, with dbt's partial parse present."""

    def build_from_scratch() -> ResourceUsage:
        """Delete the database, and build."""
        project.database_path.unlink(missing_ok=True)
        return project.run_dbt("build")

    project.run_dbt("parse")
    return _measure_repeatedly(build_from_scratch, repeat_count)


def measure_peer(peer: Peer, comparisons: Sequence[Comparison], answers_path: Path, repeat_count: int) -> ResourceUsage:
    """Measure a process in which `peer` answers `comparisons`."""
    return _measure_repeatedly(partial(peer.run_comparisons, comparisons, answers_path), repeat_count)


def _measure_repeatedly(run: Callable[[], ResourceUsage], repeat_count: int) -> ResourceUsage:
    """Return the median time and the highest peak memory of `repeat_count` calls of `run`."""
    usages = [run() for _ in range(repeat_count)]
    return ResourceUsage(
        succeeded=all(usage.succeeded for usage in usages),
        seconds=median(usage.seconds for usage in usages),
        peak_mb=max(usage.peak_mb for usage in usages),
    )
