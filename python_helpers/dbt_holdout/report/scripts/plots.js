// The layout and the traces that the plotly.js charts share.

const PAGE_STYLE = getComputedStyle(document.body);
const DEFAULT_CHART_HEIGHT = 200;
/** The characters in a line of hover text. */
const HOVER_LINE_LENGTH = 44;
/** Shows a point's `customdata` alone, without the trace's name. */
const HOVER_TEMPLATE = "%{customdata}<extra></extra>";
/** Each verdict has a shape, so that no meaning depends on colour alone. */
const VERDICT_SYMBOLS = {
  same: "circle",
  inconclusive: "diamond",
  drifted: "triangle-up",
  leaked: "square",
  error: "x",
};
/** With more points, markers are drawn smaller so that they do not overlap. */
const MAX_LARGE_MARKER_COUNT = 100;
/** Test's bars are narrower than train's and drawn in front of them, so that neither hides the other. */
const TEST_BAR_WIDTH_RATIO = 0.45;
/** An AUC axis always reaches this far below chance. */
const MAX_LOWEST_AUC = 0.47;
const AUC_AXIS_MARGIN = 0.03;

/** Return the colour of the CSS variable `name`. */
function getColour(name) {
  return PAGE_STYLE.getPropertyValue(`--${name}`).trim();
}

/** Create the default layout of every chart. */
function createLayoutTemplate() {
  const axis = { automargin: true, fixedrange: true, zeroline: false, title: { standoff: 8, font: { size: 12 } } };
  return {
    font: { family: PAGE_STYLE.fontFamily, size: 12, color: getColour("muted") },
    margin: { l: 44, r: 24, t: 8, b: 28 },
    showlegend: false,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    hoverlabel: { namelength: -1, align: "left", bgcolor: "#fff", font: { color: getColour("text") } },
    xaxis: {
      ...axis,
      showgrid: false,
      linecolor: getColour("guide"),
      ticks: "outside",
      ticklen: 3,
      ticklabeloverflow: "allow",
    },
    yaxis: { ...axis, gridcolor: getColour("border") },
  };
}

/**
 * Append a chart to `parent`.
 * @param {Element} parent It must be in the document, because the chart takes its width.
 * @param {string} description The text for screen readers.
 * @param {Object[]} traces
 * @param {Object} layout A plotly.js layout, which overrides the default.
 */
function drawChart(parent, description, traces, { height = DEFAULT_CHART_HEIGHT, ...layout }) {
  const attributes = { class: "plot", role: "img", "aria-label": description, style: `height: ${height}px` };
  const chart = parent.appendChild(createElement("div", attributes));
  const template = { layout: createLayoutTemplate() };
  Plotly.newPlot(chart, traces, { ...layout, template }, { displayModeBar: false, responsive: true });
}

/** Draw both sides' shares as overlaid bars. Each of `bars` has a `centre`, a `label` and both shares. */
function drawShareBars(parent, description, bars, barWidth, xaxis) {
  const hoverTexts = bars.map((bar) => {
    const shares = `train ${formatPercent(bar.train_share)}, test ${formatPercent(bar.test_share)}`;
    return `${bar.label}<br>${escapeLabel(shares)}`;
  });
  const common = { type: "bar", x: getValues(bars, "centre"), customdata: hoverTexts, hovertemplate: HOVER_TEMPLATE };
  const trainTrace = {
    ...common,
    name: "train",
    y: getValues(bars, "train_share"),
    width: barWidth,
    marker: { color: getColour("train-fill"), line: { color: getColour("train"), width: 0.75 } },
  };
  const testTrace = {
    ...common,
    name: "test",
    y: getValues(bars, "test_share"),
    width: barWidth * TEST_BAR_WIDTH_RATIO,
    marker: { color: getColour("test") },
  };
  const yaxis = { tickformat: ".1~%", nticks: 5, title: { text: "Share of rows" } };
  drawChart(parent, description, [trainTrace, testTrace], { barmode: "overlay", xaxis, yaxis });
}

/** Create a trace of each row's AUC. A row without one is drawn at `aucFloor`. */
function createAucTrace(name, rows, marker, { getX, getHoverText, aucFloor }) {
  return {
    name,
    x: rows.map(getX),
    y: rows.map((row) => row.auc ?? aucFloor),
    mode: "markers",
    cliponaxis: false,
    marker,
    customdata: rows.map(getHoverText),
    hovertemplate: HOVER_TEMPLATE,
  };
}

/** Return the size of the AUC markers in a chart of `pointCount` points. */
function getAucMarkerSize(pointCount) {
  return pointCount > MAX_LARGE_MARKER_COUNT ? 6 : 10;
}

/** Create an AUC trace for each verdict, so that the legend names the shapes. `options` go to `createAucTrace`. */
function createVerdictTraces(rows, options) {
  return groupRows(rows, (row) => row.verdict).map((verdictRows) => {
    const { verdict } = verdictRows[0];
    const name = verdict === "error" ? "error (no AUC)" : verdict;
    const marker = { symbol: VERDICT_SYMBOLS[verdict], color: getColour(verdict), size: getAucMarkerSize(rows.length) };
    return createAucTrace(name, verdictRows, marker, options);
  });
}

/** Create a reference line, such as a limit. */
function createReferenceLine(name, x, y, dash = "dash") {
  return { name, x, y, mode: "lines", line: { color: getColour("text"), width: 1, dash }, hoverinfo: "skip" };
}

/** Create the line that connects the markers of several traces. */
function createConnectingLine(x, y) {
  return { x, y, mode: "lines", line: { color: getColour("guide"), width: 1.5 }, hoverinfo: "skip", showlegend: false };
}

/** Compute a level below all `aucs`, at which to draw the rows that have none. */
function computeAucFloor(aucs) {
  const knownAucs = aucs.filter((auc) => auc !== null);
  return Math.min(MAX_LOWEST_AUC, ...knownAucs) - AUC_AXIS_MARGIN;
}

/** Create an axis from `aucFloor` to 1. */
function createAucAxis(aucFloor) {
  return { range: [aucFloor - AUC_AXIS_MARGIN, 1 + AUC_AXIS_MARGIN], title: { text: "AUC" } };
}

/** Return evenly spaced `items`, including the last, so that labels of `labelWidth` fit into `axisWidth` pixels. */
function selectTicks(items, axisWidth, labelWidth) {
  const maxTickCount = Math.max(2, Math.floor(axisWidth / labelWidth));
  const stride = Math.ceil(items.length / maxTickCount);
  return items.filter((_, index) => (items.length - 1 - index) % stride === 0);
}
