"""The report of synthetic result tables, opened in Chromium."""

import base64
import gzip
import html
import json
import os
import re
import shutil
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

import dbt_holdout
import numpy as np
import pandas as pd
import pytest
from dbt_holdout.report import chart_data
from dbt_holdout.report.page import embed_page, render_page, save_page
from dbt_holdout.report.sentences import SentenceSplitter
from playwright.sync_api import Page, expect, sync_playwright
from report_tables import (
    FINDINGS,
    INTERNAL_TEXT,
    LEVELS,
    LONG_COLUMN,
    MARKUP_COLUMN,
    MARKUP_COMPARISON,
    PREDICATE,
    convert_to_frames,
    list_month_starts,
    make_all_comparisons,
    make_drifted_tables,
    make_history,
    make_monitored_tables,
    make_same_tables,
)

DESKTOP_WIDTH = 1280
PHONE_WIDTH = 390
RUN_COUNT = 65
EMPTY_PAGE_BYTES = 5_000_000
MAX_PAGE_BYTES = 10_000_000
ASSERTION_TIMEOUT_MS = 30_000
"""Playwright's default of 5 s can expire on a busy machine."""

DRAW_ALL_PARTS = """async () => {
    for (const details of document.querySelectorAll('.accordion > details, #glossary details')) details.open = true;
    await Promise.all([...document.querySelectorAll('[data-draw]')].map(drawPart));
}"""
FIND_CLIPPED_LABELS = """() => [...document.querySelectorAll('.plot')].flatMap((chart) => {
    const frame = chart.getBoundingClientRect();
    const isClipped = (label) => {
        const box = label.getBoundingClientRect();
        return box.width && (box.left < frame.left - 1 || box.right > frame.right + 1 || box.bottom > frame.bottom + 1);
    };
    return [...chart.querySelectorAll('svg text')].filter(isClipped).map((label) => label.textContent);
})"""
# WCAG's contrast ratio, against the nearest background that is not transparent.
FIND_LOW_CONTRAST_COLOURS = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
    const computeLuminance = (colour) => {
        canvas.fillStyle = colour;
        canvas.fillRect(0, 0, 1, 1);
        const bytes = [...canvas.getImageData(0, 0, 1, 1).data];
        const [red, green, blue] = bytes.map((byte) => ((byte / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const getBackground = (element) => {
        const colour = getComputedStyle(element).backgroundColor;
        return colour === 'rgba(0, 0, 0, 0)' ? getBackground(element.parentElement) : colour;
    };
    const elements = [...document.querySelectorAll('body :not(script, style, svg *)')]
        .filter((element) => [...element.childNodes].some((child) => child.nodeValue?.trim()));
    const pairs = new Set(elements.map((element) => `${getComputedStyle(element).color}|${getBackground(element)}`));
    return [...pairs].filter((pair) => {
        const luminances = pair.split('|').map(computeLuminance);
        return Math.max(...luminances) / Math.min(...luminances) < 4.5;
    });
}"""
FIND_UNDEFINED_TERMS = """() => [...document.querySelectorAll('.term')]
    .filter((term) => !term.popoverTargetElement)
    .map((term) => term.textContent)"""
READ_TABLE_CELLS = "table => [...table.rows].map((row) => [...row.cells].map((cell) => cell.innerText))"


@dataclass(frozen=True)
class BrowserTab:
    """An open page, with the URLs that it requested and the errors and console messages that it logged."""

    page: Page
    requests: list = field(default_factory=list)
    errors: list = field(default_factory=list)


@pytest.fixture(scope="module")
def tables():
    return convert_to_frames(make_all_comparisons())


@pytest.fixture(scope="module")
def report_path(tables, tmp_path_factory):
    content = render_page(tables, make_history(MARKUP_COMPARISON, RUN_COUNT))
    return save_page(content, tmp_path_factory.mktemp("report") / "report.html")


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    assert chromium, "CI must install chromium"
    expect.set_options(timeout=ASSERTION_TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def tabs_by_width(browser, report_path):
    tabs = {width: open_tab(browser, report_path.as_uri(), width) for width in (DESKTOP_WIDTH, PHONE_WIDTH)}
    for tab in tabs.values():
        tab.page.evaluate(DRAW_ALL_PARTS)
    return tabs


@pytest.fixture
def page(tabs_by_width):
    desktop_page = tabs_by_width[DESKTOP_WIDTH].page
    desktop_page.bring_to_front()
    return desktop_page


def open_tab(browser, url, width=DESKTOP_WIDTH):
    """Open `url` offline, and record its requests and errors."""
    viewport = {"width": width, "height": 700}
    tab = BrowserTab(browser.new_page(viewport=viewport, offline=True, permissions=["clipboard-read"]))
    tab.page.on("request", lambda request: tab.requests.append(request.url))
    tab.page.on("pageerror", lambda error: tab.errors.append(error))
    tab.page.on("console", lambda message: tab.errors.append(message.text))
    tab.page.goto(url)
    return tab


def find_section(page, comparison=MARKUP_COMPARISON):
    """Locate the section of `comparison`."""
    return page.locator("section", has=page.get_by_role("heading", name=comparison, exact=True))


def find_figure(page, title_prefix, comparison=MARKUP_COMPARISON):
    """Locate the figures of `comparison` whose title starts with `title_prefix`."""
    title = page.locator("h4", has_text=re.compile(f"^{re.escape(title_prefix)}"))
    return find_section(page, comparison).locator("figure", has=title)


def read_traces(parent):
    """Read the traces of the first chart in `parent`, by name."""
    traces = parent.locator(".plot").first.evaluate("chart => chart.data")
    return {trace.get("name"): trace for trace in traces}


def read_cells(table):
    """Read the text of each cell of `table`, row by row."""
    return table.evaluate(READ_TABLE_CELLS)


def read_page_content(path):
    """Read a report's markup without its scripts, and the JSON of its chart data."""
    markup = path.read_text(encoding="utf-8").partition("<script>")[0]
    encoded = re.search('id="chart-data">([^<]*)', markup)[1]
    return markup, gzip.decompress(base64.b64decode(encoded)).decode()


def measure_chart_data(tables):
    """Return the size in bytes of the encoded chart data of one comparison's `tables`."""
    selected = chart_data.select_chart_data(convert_to_frames({"comparison": tables}), history=None)
    return len(chart_data.encode_chart_data(selected, SentenceSplitter([])))


@pytest.mark.parametrize("width", [DESKTOP_WIDTH, PHONE_WIDTH])
def test_the_page_renders_offline_without_clipping_or_horizontal_overflow(tabs_by_width, report_path, width):
    tab = tabs_by_width[width]
    assert tab.requests == [report_path.as_uri()]
    assert tab.errors == []
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= width
    assert tab.page.locator(".plot").count() > 10
    assert tab.page.evaluate(FIND_CLIPPED_LABELS) == []
    assert not re.search(r"\b(None|nan|NaN|NaT|undefined)\b", tab.page.locator("body").inner_text())


def test_the_overview_lists_the_worst_comparison_first(page):
    expected = ["broken", MARKUP_COMPARISON, "monthly", "regions", "tiny", "alike"]
    assert page.locator("nav a").all_inner_texts() == expected


def test_a_section_answers_its_questions_in_order_from_the_tables(page):
    summary = make_drifted_tables(0).summary[0]
    expected_texts = [
        f"Drifted: {MARKUP_COLUMN} {FINDINGS[MARKUP_COLUMN]}.",
        "What was compared?",
        "30,471 rows",
        summary.train_source,
        summary.test_source,
        "Can the test set be trusted?",
        "0.871 0.859 to 0.882",
        "Does it hurt the model?",
        "Yes.",
        "15.2",
        "16.1 15.4 to 16.9",
        "19.9 19.1 to 20.6",
        "stand-in model",
        "What should I do?",
        "Find what changed height upstream.",
        f"height {FINDINGS['height']}.",
        f"Find what changed {MARKUP_COLUMN} upstream.",
        "3 more problems",
        "What changed?",
    ]
    pattern = ".*".join(map(re.escape, expected_texts))
    assert re.search(pattern, find_section(page).inner_text(), re.DOTALL)


def test_a_comparison_without_drift_shows_no_changes(page):
    assert "What changed?" not in find_section(page, "alike").inner_text()


def test_a_failed_comparison_shows_only_its_inputs_and_its_error(page):
    section = find_section(page, "broken")
    assert "<u>absent</u>" in section.inner_text()
    assert section.locator("h3").all_inner_texts() == ["What was compared?", "What should I do?"]


def test_every_term_has_a_definition_that_the_keyboard_opens_and_closes(page):
    assert page.evaluate(FIND_UNDEFINED_TERMS) == []
    find_section(page).get_by_role("button", name="Effective train rows").press("Enter")
    expect(page.locator(":popover-open")).to_contain_text("weighted to resemble test")
    page.keyboard.press("Escape")
    expect(page.locator(":popover-open")).to_have_count(0)


def test_all_text_meets_the_wcag_aa_contrast_ratio(page):
    assert page.evaluate(FIND_LOW_CONTRAST_COLOURS) == []


@pytest.mark.parametrize(("side", "mean"), [("train", 170), ("test", 176)])
def test_equal_count_bins_of_a_normal_distribution_are_drawn_with_its_shape(page, side, mean):
    figure = find_figure(page, "height").first
    assert figure.locator(".xtitle").text_content() == "height"
    trace = read_traces(figure)[side]
    shares = pd.Series(trace["y"], index=trace["x"])
    assert shares.sum() == pytest.approx(1, abs=0.002)
    assert shares.idxmax() == pytest.approx(mean, abs=5)
    assert max(shares.iloc[[0, -1]]) < shares.max() / 10


def test_a_sentinel_and_nulls_are_listed_outside_the_histogram(page):
    figure = find_figure(page, "age")
    assert min(read_traces(figure)["test"]["x"]) > 15
    assert read_cells(figure.locator("table").first)[1:] == [
        ["-999 (off the axis)", "", "0%", "3%"],
        ["(null)", "", "0%", "8%"],
    ]


def test_a_changed_transform_is_shown_before_the_values(page):
    figure = find_figure(page, "area")
    assert "decimal places" in figure.inner_text()
    assert read_cells(figure.locator("table").first)[1] == ["0", "", "100%", "10%"]


def test_a_changed_relation_is_shown_as_a_grid_for_each_side(page):
    train_grid, test_grid = find_figure(page, "height with age").locator("table").all()
    assert read_cells(train_grid)[2] == ["under 160", "25%", "4.2%", "4.2%"]
    assert read_cells(test_grid)[2] == ["under 160", "11%", "11%", "11%"]


def test_names_and_values_are_escaped_and_keep_their_whitespace(page):
    assert page.locator("section :is(h1, u), .plot a, .verbatim :not(.whitespace, .column-name, wbr)").count() == 0
    level_figure = find_figure(page, MARKUP_COLUMN)
    assert [row[0] for row in read_cells(level_figure.locator("table"))[1:]] == LEVELS
    assert level_figure.locator("th .whitespace").all_inner_texts() == ["  ", "    "]
    segment_labels = find_figure(page, "Segments by period", "monthly").locator(".ytick")
    assert "<b>JFK</b>" in segment_labels.all_text_contents()
    column_labels = find_figure(page, "Columns by period", "monthly").locator(".ytick")
    assert LONG_COLUMN in column_labels.all_text_contents()


@pytest.mark.parametrize(
    ("selector", "expected_names", "expected_whitespace"),
    [
        (".message", [MARKUP_COLUMN], ["  "]),
        (".action", ["height"], []),
        (".problems li:nth-child(2)", [MARKUP_COLUMN, MARKUP_COLUMN], ["  "]),
        (".rules p", ["city"], ["  ", "    "]),
        ("figure[data-name=signed_up] figcaption", ["age"], []),
    ],
)
def test_marked_column_names_are_shown_as_code(page, selector, expected_names, expected_whitespace):
    element = find_section(page).locator(selector).first
    assert element.locator("code").all_text_contents() == expected_names
    assert element.locator(".whitespace").all_text_contents() == expected_whitespace


def test_a_period_message_has_code_in_the_list_and_plain_text_in_the_chart(page):
    section = find_section(page, "monthly")
    assert section.locator(".period-list code").all_text_contents() == ["measurement_0", "measurement_0"]
    drifted = read_traces(find_figure(page, "How far each period", "monthly"))["drifted"]
    assert drifted["customdata"][0].endswith("<br>measurement_0 shifted up.")


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Nothing.", ("Nothing.",)),
        ("`a` and (`b c`).", ("", "a", " and (", "b c", ").")),
        ("train's `a` is test's `b`", ("train's ", "a", " is test's ", "b", "")),
        ("`a`'s mean and `b`'s", ("", "a", "'s mean and ", "b", "'s")),
        ("`it's` is 'x'", ("", "it's", " is 'x'")),
        ("`a` is 'one `b` two' or '`', as `c` is", ("", "a", " is 'one `b` two' or '`', as ", "c", " is")),
        ("`a` is 'it's `b`'", ("", "a", " is 'it's `b`'")),
        ("`x` y` and `x` y` z` and `x`", ("", "x` y", " and ", "x` y` z", " and ", "x", "")),
        ("``` is null", ("", "`", " is null")),
        ("In o`clock, `a` is null", ("In o`clock, ", "a", " is null")),
        ("An unclosed `name", ("An unclosed `name",)),
    ],
)
def test_a_sentence_is_split_only_at_its_column_names(sentence, expected):
    assert SentenceSplitter(["x", "x` y", "x` y` z", "`"]).split(sentence) == expected


def test_a_segment_predicate_is_copied_unchanged(page):
    find_section(page).get_by_role("button", name="Copy SQL").click()
    assert page.evaluate("navigator.clipboard.readText()") == PREDICATE
    find_section(page).locator(".sql code").select_text()
    assert "'New  York', 'CA    '" in page.evaluate("getSelection().toString()")


def test_a_column_is_found_by_sort_by_search_or_from_its_problem_and_is_charted(page):
    column_list = find_section(page).locator("details.columns")
    first_row = column_list.locator("details").first
    column_list.get_by_label("Sort by").select_option("Name")
    assert column_list.locator("summary.list-row > :first-child").all_inner_texts()[1:3] == ["age", "area"]

    for name, role in (("measurement_149", "compared"), ("price", "target")):
        column_list.get_by_label("Search").fill(name)
        first_row.locator("summary").first.press("Enter")
        expect(first_row.locator(".xtitle")).to_have_text(name)
        assert role in first_row.inner_text()
    column_list.get_by_label("Search").fill("as is age")
    assert column_list.locator("summary.list-row > :first-child").all_inner_texts() == ["signed_up"]

    find_section(page).get_by_role("button", name="Show the column").nth(2).press("Enter")
    expect(first_row).to_contain_text("Its decimal places")

    column_list.get_by_label("Search").fill("")
    column_list.get_by_role("button", name="Show more (133 left)").press("Enter")
    assert column_list.locator("summary.list-row").count() == 50


def test_periods_are_drawn_on_a_time_axis_with_the_usual_band_for_the_selected_segment(page):
    section = find_section(page, "monthly")
    auc_figure = find_figure(page, "How far each period", "monthly")
    heat_map = find_figure(page, "Columns by period", "monthly").locator(".plot")
    auc_traces = read_traces(auc_figure)
    assert auc_traces["drifted"]["x"] == ["2023-10-01", "2023-11-01"]
    assert auc_traces["unfinished"]["x"] == ["2023-12-01"]
    assert set(auc_traces["usual"]["y"]) == {0.74, 0.86}
    assert read_traces(find_figure(page, "The model", "monthly"))["harmful"]["x"] == ["2023-10-01", "2023-11-01"]
    assert heat_map.get_attribute("aria-label") == "Unusual columns: measurement_0."
    assert "began in October 2023" in section.inner_text()

    section.get_by_label("Segment to chart").select_option(index=2)
    assert "drifted" not in read_traces(auc_figure)
    assert heat_map.get_attribute("aria-label") == "Unusual columns: none."
    # The page is shared with the other tests.
    section.get_by_label("Segment to chart").select_option(index=0)


def test_the_history_chart_has_the_latest_runs_with_distinct_labels_and_shows_errors(page):
    chart = find_section(page).locator("[data-draw=history]")
    labels = chart.locator(".xtick text").all_text_contents()
    assert len(set(labels)) == len(labels) > 4
    traces = read_traces(chart)
    aucs = traces[None]["y"]
    assert len(aucs) == chart_data.MAX_RUN_COUNT
    assert aucs[-1] == pytest.approx(0.5 + 64 / 130, abs=1e-4)
    assert traces["drifted"]["customdata"][-1].startswith("2024-02-13 00:04:00")
    assert "error (no AUC)" in chart.locator(".legendtext").all_text_contents()


def test_a_saved_link_opens_the_same_comparison_in_another_build(browser, page, tmp_path):
    fragment = page.locator("nav a").nth(1).evaluate("link => link.hash")
    comparisons = {f"earlier {index}": make_drifted_tables(1) for index in range(3)}
    comparisons[MARKUP_COMPARISON] = make_same_tables()
    comparisons["z"] = make_same_tables()
    path = save_page(render_page(convert_to_frames(comparisons)), tmp_path / "later.html")

    later_page = open_tab(browser, path.as_uri() + fragment).page
    expect(find_section(later_page).locator("h2")).to_be_in_viewport()
    assert find_section(later_page, "earlier 0").locator(".plot").count() == 0, "Charts are drawn near the viewport."
    find_section(later_page).get_by_role("link", name="All comparisons").click()
    expect(later_page.locator("h1")).to_be_in_viewport()


def test_the_content_security_policy_allows_only_the_bundled_scripts(browser, report_path):
    page = open_tab(browser, report_path.as_uri()).page
    page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'window.hasRun = 1'}))")
    assert page.evaluate("typeof Plotly") == "object"
    assert page.evaluate("typeof hasRun") == "undefined"


def test_an_embedded_page_renders_and_its_links_stay_inside_the_frame(browser, report_path, tmp_path):
    content = report_path.read_bytes()
    frame_markup = embed_page(content)
    assert html.unescape(re.search('srcdoc="([^"]*)"', frame_markup)[1]) == content.decode()

    notebook_path = save_page(f"<!doctype html><meta charset=utf-8>{frame_markup}".encode(), tmp_path / "notebook.html")
    tab = open_tab(browser, notebook_path.as_uri())
    frame = tab.page.frame_locator("iframe")
    frame.get_by_role("link", name="monthly").click()
    expect(frame.get_by_role("heading", name="monthly")).to_be_in_viewport()
    frame.locator("#comparison-monthly .plot").first.wait_for()
    assert tab.page.frames[1].url == "about:srcdoc"
    assert tab.requests == [notebook_path.as_uri()]
    assert tab.errors == []


def test_a_real_comparison_shows_common_levels_and_no_key_group_or_rare_text(tmp_path):
    rng = np.random.default_rng(0)
    indices = range(600)
    is_springfield = rng.random(600) < np.repeat([0.2, 0.7], 300)
    rows = pd.DataFrame(
        {
            "id": [f"secret-{index}" for index in indices],
            "household": [f"secret-{index % 100}-{index // 300}" for index in indices],
            "city": np.where(is_springfield, "Springfield", "Shelbyville"),
        }
    )
    rows.loc[597:, "city"] = "secret village"
    result = dbt_holdout.compare(rows[:300], rows[300:], key="id", group="household")

    markup, chart_json = read_page_content(result.report(tmp_path / "report.html"))
    message_markup = re.search('<p class="message verbatim">(.*)</p>', markup)[1]
    assert '<code class="column-name">city</code>' in message_markup
    assert html.unescape(re.sub("</?code[^>]*>", "`", message_markup)) == result.message
    assert "Springfield" in chart_json
    assert "secret" not in markup + chart_json


def test_internal_columns_do_not_reach_the_page(tables, report_path):
    assert INTERNAL_TEXT in set(tables["periods"]["decision"]) & set(tables["periods"]["fingerprint"])
    markup, chart_json = read_page_content(report_path)
    assert INTERNAL_TEXT not in markup + chart_json
    assert json.loads(chart_json)["periods"].keys().isdisjoint(["decision", "fingerprint", "run_id"])


def test_the_page_does_not_depend_on_row_order(tables, report_path):
    shuffled = {name: rows.sample(frac=1, random_state=0, ignore_index=True) for name, rows in tables.items()}
    reversed_history = make_history(MARKUP_COMPARISON, RUN_COUNT)[::-1]
    assert render_page(shuffled, reversed_history) == report_path.read_bytes()


def test_the_maximum_number_of_charted_columns_fits_in_10_mb():
    bytes_per_column = measure_chart_data(make_same_tables(200)) / 200
    assert EMPTY_PAGE_BYTES + bytes_per_column * chart_data.MAX_CHARTED_COLUMNS < MAX_PAGE_BYTES


def test_the_maximum_number_of_heat_map_cells_fits_in_10_mb():
    days = [date(2024, 1, 1) + timedelta(days=offset) for offset in range(100)]
    bytes_per_cell = measure_chart_data(make_monitored_tables(days, column_count=30, segments=[None])) / 3000
    assert EMPTY_PAGE_BYTES + bytes_per_cell * chart_data.MAX_HEAT_MAP_CELLS < MAX_PAGE_BYTES


def test_every_comparison_keeps_its_leading_columns_beyond_the_limits(monkeypatch):
    monkeypatch.setattr(chart_data, "MAX_CHARTED_COLUMNS", 4)
    monkeypatch.setattr(chart_data, "MAX_HEAT_MAP_CELLS", 24)
    monitored = make_monitored_tables(list_month_starts(2024, 5))
    tables = replace(make_drifted_tables(5), periods=monitored.periods, period_features=monitored.period_features)
    selected = chart_data.select_chart_data(convert_to_frames({"a": tables, "b": tables}), history=None)

    expected_by_table = {"distributions": {"height", MARKUP_COLUMN}, "period_features": {"measurement_0"}}
    for table_name, expected in expected_by_table.items():
        features_by_comparison = selected[table_name].groupby("comparison")["feature"].agg(set).to_dict()
        assert features_by_comparison == {"a": expected, "b": expected}
    assert len(selected["features"]) == 2 * len(tables.features)


def test_a_failed_write_names_its_cause_and_leaves_no_temporary_file(tmp_path):
    directory = tmp_path / "reports"
    directory.mkdir()
    with pytest.raises(OSError, match=r"Could not write the report to .*reports: Is a directory\. Choose a file"):
        save_page(b"page", directory)
    assert list(tmp_path.iterdir()) == [directory]


def test_a_url_is_rejected_as_the_destination():
    with pytest.raises(ValueError, match="must be a local file, got s3://bucket/page"):
        save_page(b"page", "s3://bucket/page.html")


def test_replacing_the_page_does_not_affect_an_open_reader(tmp_path):
    path = save_page(b"old page", tmp_path / "report.html")
    with path.open("rb") as reader:
        save_page(b"new", path)
        assert reader.read() == b"old page"
        assert path.read_bytes() == b"new"
