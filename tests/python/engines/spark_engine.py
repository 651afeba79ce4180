"""A Spark cluster on loopback, and dbt projects that run on it.

The functions in this module run in the driver process, to which `Spark.call_on_driver` sends them.
"""

import inspect
import os
import sys
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import pyspark
from dbt_project import PROCESS_CONTEXT, REPOSITORY_ROOT, Project, invoke_dbt, redirect_output, start_fork_server
from pyspark import cloudpickle
from pyspark.sql import SparkSession
from pyspark.sql.classic.dataframe import DataFrame
from servers import LOOPBACK


def start_session(directory, settings):
    """Start a Spark session with `settings`, which keeps its files in `directory`."""
    # Workers write under SPARK_HOME, so it must not be the installed package itself.
    spark_home = directory / "home"
    if not spark_home.exists():
        spark_home.mkdir()
        for name in ("bin", "jars", "python"):
            (spark_home / name).symlink_to(Path(pyspark.__file__).parent / name)
    os.environ.update(
        SPARK_HOME=str(spark_home),
        SPARK_SCALA_VERSION="2.13",
        SPARK_LOCAL_IP=LOOPBACK,
        SPARK_LOCAL_HOSTNAME=LOOPBACK,
        PYSPARK_PYTHON=sys.executable,
        PYTHONPATH=str(REPOSITORY_ROOT / "python_helpers"),
    )
    os.chdir(directory)
    redirect_output(directory / "spark.log", "a")
    SparkSession.builder.enableHiveSupport().config(map=settings).getOrCreate()


def stop_session():
    """Stop the Spark session, and wait until its JVM has exited."""
    session = SparkSession.builder.getOrCreate()
    jvm_process = session.sparkContext._gateway.proc
    session.stop()
    jvm_process.stdin.close()
    jvm_process.wait()


def run_query(schema, sql):
    """Run SQL in `schema`, creating the schema if necessary, and return a pandas data frame."""
    session = SparkSession.builder.getOrCreate()
    session.sql(f"create schema if not exists {schema}")
    session.sql(f"use {schema}")
    try:
        return session.sql(sql).toPandas()
    except pyspark.errors.PySparkException as error:
        # Spark's errors reference Java objects, which cannot be pickled.
        raise RuntimeError(str(error)) from None


def run_command(arguments, directory, log_path):
    """Run a dbt command, and return its exit code."""
    try:
        invoke_dbt(arguments, directory, log_path)
    except SystemExit as system_exit:
        return system_exit.code


@dataclass(frozen=True)
class Traffic:
    """A record of the data that was transferred between the driver and the executors."""

    collected_results: list = field(default_factory=list)
    """The row count and the column names of each result that the driver collected."""
    function_sizes: list = field(default_factory=list)
    """The pickled size in bytes of each function that was sent to the executors, excluding its classifier."""


def start_recording_traffic():
    """Patch Spark's DataFrame to record a `Traffic`, until `stop_recording_traffic` is called."""
    traffic = Traffic()
    original_map_in_arrow = DataFrame.mapInArrow

    def wrap_collector(collect):
        def collect_and_record(frame):
            rows = collect(frame)
            traffic.collected_results.append((len(rows), frame.columns))
            return rows

        return collect_and_record

    def map_and_record(frame, function, schema):
        classifier = inspect.getclosurevars(function).nonlocals["transform"].classifier
        traffic.function_sizes.append(len(cloudpickle.dumps(function)) - len(cloudpickle.dumps(classifier)))
        return original_map_in_arrow(frame, function, schema)

    collectors = {name: wrap_collector(getattr(DataFrame, name)) for name in ("collect", "toArrow", "toPandas")}
    mock.patch.multiple(DataFrame, create=True, traffic=traffic, mapInArrow=map_and_record, **collectors).start()


def stop_recording_traffic():
    """Remove the patches of `start_recording_traffic`, and return the `Traffic`."""
    traffic = DataFrame.traffic
    mock.patch.stopall()
    return traffic


class Spark:
    """One driver process with two executor processes. It is slow to start, so it runs every command and query."""

    def __init__(self, directory, settings=None):
        self.directory = Path(directory)
        default_settings = {
            "spark.master": "local-cluster[2,1,1024]",
            "spark.driver.host": LOOPBACK,
            "spark.driver.bindAddress": LOOPBACK,
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.executorEnv.PYTHONPATH": str(REPOSITORY_ROOT / "python_helpers"),
            "spark.sql.shuffle.partitions": "4",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.warehouse.dir": str(self.directory / "warehouse"),
            "spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:{self.directory / 'metastore'};create=true",
        }
        self.settings = default_settings | (settings or {})
        self.start()

    def call_on_driver(self, function, *arguments):
        """Call `function` in the driver process, and return its result."""
        return self.driver.submit(function, *arguments).result()

    def start(self):
        """Start the driver process and its session."""
        start_fork_server()
        self.driver = ProcessPoolExecutor(1, mp_context=PROCESS_CONTEXT)
        self.call_on_driver(start_session, self.directory, self.settings)

    def stop(self):
        """Stop the session and the driver process."""
        self.call_on_driver(stop_session)
        self.driver.shutdown()

    def restart(self):
        """Discard all state except the tables, as happens between a user's dbt commands."""
        self.stop()
        self.start()


@dataclass
class DriverCommand:
    """A dbt command on the driver, with the interface of the process that `Project.start` returns."""

    future: Future
    exitcode: int | None = None

    def join(self):
        """Wait until the command has finished, and set `exitcode`."""
        self.exitcode = self.future.result()


class SparkProject(Project):
    """A project that builds into `schema` on a `Spark` cluster."""

    def __init__(self, path, server, schema):
        self.server = server
        self.schema = schema
        super().__init__(path, {"type": "spark", "method": "session", "host": LOOPBACK, "schema": schema})

    def start(self, *arguments, directory=None):
        """Start a dbt command in the driver process, and return a `DriverCommand`."""
        log_path = self.path / "output.log"
        return DriverCommand(self.server.driver.submit(run_command, arguments, directory or self.path, log_path))

    def query(self, sql):
        """Run SQL in the project's schema, and return a data frame. A `set` statement persists until it is reset."""
        return self.server.call_on_driver(run_query, self.schema, sql)
