"""Renders the report as one HTML file that contains its styles, data, scripts and plotly.js."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path

import jinja2
import pandas as pd
from markupsafe import Markup

from dbt_holdout.core.files import replace_atomically
from dbt_holdout.core.formatting import format_count, format_percent
from dbt_holdout.performance.metrics import METRICS
from dbt_holdout.report.chart_data import encode_chart_data, select_chart_data
from dbt_holdout.report.sections import build_sections
from dbt_holdout.report.sentences import SentenceSplitter

SCRIPT_NAMES = (
    "data.js",
    "formatting.js",
    "elements.js",
    "plots.js",
    "classifier.js",
    "history.js",
    "histograms.js",
    "distributions.js",
    "relations.js",
    "columns.js",
    "heat_maps.js",
    "period_charts.js",
    "periods.js",
    "page.js",
)
"""These are concatenated into one script. Only page.js runs at load, so it comes last."""
WRITE_ERROR_ADVICE = "Choose a file in a local directory with free space."
FRAME_STYLE = "width: 100%; height: 760px; border: 1px solid #d0d5dd; resize: vertical"
MIN_WHOLE_METRIC = 99.95
"""From here on, three significant digits leave no decimals, so a metric is shown as a whole number."""


def render_page(tables: Mapping[str, pd.DataFrame], history: pd.DataFrame | None = None) -> bytes:
    """Render the report of one or more comparisons.

    Parameters
    ----------
    tables
        The result of `make_data_frames`, with at least one summary row.
    history
        The `HISTORY_COLUMNS` of earlier runs.

    Returns
    -------
    bytes
        The page in UTF-8. It does not depend on the order of the tables' rows.
    """
    chart_data = select_chart_data(tables, history)
    sections = build_sections(tables, chart_data)
    splitter = SentenceSplitter(tables["features"]["feature"])
    scripts = _load_scripts()
    markup = _load_template().render(
        sections=sections,
        run=sections[0].summary,
        verdict_counts=Counter(section.summary.verdict for section in sections),
        chart_data=encode_chart_data(chart_data, splitter),
        script_hashes=list(scripts),
        splitter=splitter,
    )
    # A browser reads a bare carriage return as a line feed, which would change a segment's SQL.
    parts = [markup.replace("\r", "&#13;").encode(errors="replace")]
    for script in scripts.values():
        parts.extend([b"<script>", script, b"</script>\n"])
    parts.append(b"</body>\n</html>\n")
    return b"".join(parts)


def save_page(page: bytes, destination: str | Path) -> Path:
    """Write `page` to a local file atomically, creating its directory if necessary.

    Parameters
    ----------
    page
        The result of `render_page`.
    destination
        The file's path.

    Returns
    -------
    Path
        The absolute path.

    Raises
    ------
    ValueError
        If `destination` is a URL.
    OSError
        If the file cannot be written.
    """
    if re.match(r"\w+://", str(destination)):
        raise ValueError(f"The report must be a local file, got {destination}. {WRITE_ERROR_ADVICE}")
    path = Path(destination).expanduser().resolve()
    try:
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(page)
    except OSError as error:
        raise OSError(f"Could not write the report to {path}: {error.strerror}. {WRITE_ERROR_ADVICE}") from None
    return path


def embed_page(page: bytes) -> str:
    """Wrap `page` in an iframe, which isolates its styles, scripts and security policy from a notebook's.

    Parameters
    ----------
    page
        The result of `render_page`.

    Returns
    -------
    str
        The iframe's HTML.
    """
    source = page.decode().replace("&", "&amp;").replace('"', "&quot;")
    return f'<iframe title="Holdout report" sandbox="allow-scripts" style="{FRAME_STYLE}" srcdoc="{source}"></iframe>'


@cache
def _load_scripts() -> dict[str, bytes]:
    """Load plotly.js and the page's script, keyed by the SHA-256 with which the content security policy allows each."""
    plotly_script = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    scripts_directory = files(__package__) / "scripts"
    page_script = b"\n".join((scripts_directory / name).read_bytes() for name in SCRIPT_NAMES)
    scripts_by_hash = {}
    for script in (plotly_script, page_script):
        # A browser normalizes line endings before it hashes a script.
        normalized = script.replace(b"\r\n", b"\n")
        digest = hashlib.sha256(normalized).digest()
        scripts_by_hash[base64.b64encode(digest).decode()] = normalized
    return scripts_by_hash


@cache
def _load_template() -> jinja2.Template:
    """Load page.html, with escaping on and the filters that the templates use."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_count": format_count,
        "format_metric": _format_metric,
        "format_number": _format_number,
        "format_percent": format_percent,
        "render_sentence": _render_sentence,
    }
    environment.globals["METRICS"] = METRICS
    return environment.get_template("page.html")


@jinja2.pass_context
def _render_sentence(context: jinja2.runtime.Context, sentence: str) -> Markup:
    """Escape `sentence`, and wrap its column names in `code` elements."""
    parts = list(context["splitter"].split(sentence))
    parts[1::2] = [Markup('<code class="column-name">{}</code>').format(name) for name in parts[1::2]]
    return Markup().join(parts)


def _format_number(value: float | None, format_spec: str = ".3f") -> str:
    """Format `value` by `format_spec`, or None as a dash."""
    return "\N{EN DASH}" if value is None else format(value, format_spec)


def _format_metric(value: float | None) -> str:
    """Format a metric of any magnitude, with at least three significant digits."""
    is_whole = value is not None and abs(value) >= MIN_WHOLE_METRIC
    return _format_number(value, ",.0f" if is_whole else "#.3g")
