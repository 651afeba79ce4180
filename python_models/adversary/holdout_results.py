INTERFACE = "0.6.0+b678a85c"


# The imports are inside the function because dbt parses this file even where the library is not installed, and on
# whichever Python it runs.
def model(dbt, session):
    """Check that the installed library matches this package, and run every comparison."""
    import os

    try:
        import dbt_holdout
    except ImportError:
        installed_interface = "none"
    else:
        installed_interface = getattr(dbt_holdout, "INTERFACE", dbt_holdout.__version__)

    if installed_interface != INTERFACE:
        fix = "In your project, with dbt's Python environment active, run: pip install ./dbt_packages/holdout"
        if "DATABRICKS_RUNTIME_VERSION" in os.environ:
            fix = "Run pip wheel --no-deps ./dbt_packages/holdout, and install that wheel on the Databricks cluster."
        raise RuntimeError(
            f"holdout: comparisons need version {INTERFACE} of the package's Python library, "
            f"but found {installed_interface}. {fix}"
        )

    from dbt_holdout.dbt.cancellation import Cancellation

    # Subscribe before the slow import below, so that Ctrl-C during it is not missed.
    cancellation = Cancellation()
    from dbt_holdout.dbt.results import build_results

    return build_results(dbt.ref("holdout", "holdout_inputs"), session, cancellation)
