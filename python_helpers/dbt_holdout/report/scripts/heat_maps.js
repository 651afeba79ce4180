// Heat maps of columns' drift and of segments' alerts.

/**
 * @typedef {Object} HeatMapCell
 * @property {string | number} x Its period, or the index of its segment.
 * @property {string} rowName
 * @property {boolean} isFlagged Flagged cells are dark and the others pale, so that no meaning depends on hue.
 * @property {number} intensity From 0 to 1, within the dark or the pale range.
 * @property {string} text Shown in the cell if it fits.
 * @property {string} hoverText
 */

/** Pale cells use the colour scale from 0 to `INTENSITY_RANGE`, and dark cells from `FLAGGED_OFFSET` to 1. */
const INTENSITY_RANGE = 0.4;
const FLAGGED_OFFSET = 0.6;
const HEAT_MAP_COLOURS = [
  [0, "#f0f2f5"],
  [INTENSITY_RANGE, "#b4c0d0"],
  [FLAGGED_OFFSET, "#c2410c"],
  [1, "#6b1408"],
];
/** A column's drift has full intensity from here on. */
const FULL_INTENSITY_DRIFT = 0.5;
/** The intensity of a segment's cell without harm, far from the 1 of a harmful one. */
const UNHARMED_INTENSITY = 0.1;
const ALERT_CELL_TEXTS = { drifted: "drift", leaked: "leak" };

/** The characters in a line of a row's label, in a figure narrower than `MIN_WIDE_FIGURE_WIDTH` and otherwise. */
const NARROW_LABEL_LENGTH = 18;
const WIDE_LABEL_LENGTH = 40;
// Sizes in pixels.
const MIN_WIDE_FIGURE_WIDTH = 600;
const CHARACTER_WIDTH = 7;
const LABEL_LINE_HEIGHT = 15;
const ROW_PADDING = 7;
const CELL_GAP = 2;
const MIN_CELL_WIDTH_FOR_GAP = 8;
const MIN_CELL_WIDTH_FOR_TEXT = 40;
const DATE_AXIS_HEIGHT = 52;
const SEGMENT_AXIS_HEIGHT = 90;

/** Return the characters in a line of a row's label in `figure`. */
function getRowLabelLength(figure) {
  return figure.clientWidth < MIN_WIDE_FIGURE_WIDTH ? NARROW_LABEL_LENGTH : WIDE_LABEL_LENGTH;
}

/** Return the pixels that the rows' labels may take in `figure`. */
function getRowLabelWidth(figure) {
  return CHARACTER_WIDTH * getRowLabelLength(figure);
}

/** Compute the rows' edges in pixels, so that each row is as high as its wrapped label. */
function computeRowEdges(labels) {
  const edges = [0];
  for (const label of labels) {
    const lineCount = label.split("<br>").length;
    edges.push(edges.at(-1) + ROW_PADDING + LABEL_LINE_HEIGHT * lineCount);
  }
  return edges;
}

/** Arrange `cells` in the matrices `z`, `text` and `customdata`, which have a row for each of `rowNames`. */
function buildCellMatrices(cells, rowNames, xValues) {
  const rowIndices = new Map(rowNames.map((name, index) => [name, index]));
  const columnIndices = new Map(xValues.map((x, index) => [x, index]));
  const createMatrix = (fillValue) => rowNames.map(() => xValues.map(() => fillValue));
  const matrices = { z: createMatrix(null), text: createMatrix(""), customdata: createMatrix(null) };
  for (const cell of cells) {
    const rowIndex = rowIndices.get(cell.rowName);
    const columnIndex = columnIndices.get(cell.x);
    const offset = cell.isFlagged ? FLAGGED_OFFSET : 0;
    matrices.z[rowIndex][columnIndex] = offset + INTENSITY_RANGE * cell.intensity;
    matrices.text[rowIndex][columnIndex] = cell.text;
    matrices.customdata[rowIndex][columnIndex] = cell.hoverText;
  }
  return matrices;
}

/**
 * Draw a heat map with a column for each of `xValues`.
 * @param {HeatMapCell[]} cells Their order gives that of the rows.
 */
function drawHeatMap(figure, description, cells, xValues, xaxis) {
  const rowNames = getDistinct(getValues(cells, "rowName"));
  const rowLabels = rowNames.map((name) => wrapLabel(name, getRowLabelLength(figure)));
  const rowEdges = computeRowEdges(rowLabels);
  const cellWidth = (figure.clientWidth - getRowLabelWidth(figure)) / xValues.length;
  const { z, text, customdata } = buildCellMatrices(cells, rowNames, xValues);
  const trace = {
    type: "heatmap",
    x: xValues,
    y: rowEdges,
    z,
    zmin: 0,
    zmax: 1,
    colorscale: HEAT_MAP_COLOURS,
    showscale: false,
    xgap: cellWidth > MIN_CELL_WIDTH_FOR_GAP ? CELL_GAP : 0,
    ygap: CELL_GAP,
    hoverongaps: false,
    customdata,
    hovertemplate: HOVER_TEMPLATE,
  };
  if (cellWidth > MIN_CELL_WIDTH_FOR_TEXT) {
    Object.assign(trace, { text, texttemplate: "%{text}", textfont: { size: 11 } });
  }
  const yaxis = {
    tickvals: rowNames.map((_, index) => (rowEdges[index] + rowEdges[index + 1]) / 2),
    ticktext: rowLabels,
    range: [rowEdges.at(-1), 0],
    showgrid: false,
  };
  const axisHeight = xaxis.type === "date" ? DATE_AXIS_HEIGHT : SEGMENT_AXIS_HEIGHT;
  drawChart(figure, description, [trace], { height: rowEdges.at(-1) + axisHeight, xaxis, yaxis });
}

/** Format the hover text for a row of `period_features`. */
function formatDriftHoverText(row) {
  const usualDrift = row.usual_drift === null ? "" : `, usually up to ${formatPercent(row.usual_drift)}`;
  const lines = [
    wrapLabel(`${row.feature}, ${row.period ?? getSegmentName(row)}`, HOVER_LINE_LENGTH),
    escapeLabel(`drift ${formatPercent(row.drift)}${usualDrift}`),
    escapeLabel(`null in ${formatPercent(row.null_share)}`),
  ];
  return lines.join("<br>");
}

/** Draw each column's drift from `driftRows`, in each `unit`, which is "period" or "segment". */
function drawDriftHeatMap(figure, driftRows, { unit, getX, xValues, xaxis }) {
  const caption = createCaption(
    `Columns by ${unit}`,
    "Each cell is the column’s ",
    createTerm("drift", "drift"),
    " from train. Dark cells are beyond what is ",
    createTerm("usual", "usual"),
    " for that column, and pale ones are not. The most unusual columns are shown.",
  );
  figure.append(caption);
  const cells = driftRows.map((row) => ({
    x: getX(row),
    rowName: row.feature,
    isFlagged: row.is_unusual,
    intensity: Math.min(1, row.drift / FULL_INTENSITY_DRIFT),
    text: escapeLabel(formatPercent(row.drift)),
    hoverText: formatDriftHoverText(row),
  }));
  const unusualRows = driftRows.filter((row) => row.is_unusual);
  const unusualNames = getDistinct(getValues(unusualRows, "feature"));
  drawHeatMap(figure, `Unusual columns: ${unusualNames.join(", ") || "none"}.`, cells, xValues, xaxis);
}

/** Create the heat map cell for one segment in one period. */
function createAlertCell(period) {
  const isHarmful = period.harm === "harmful";
  const title = wrapLabel(`${getSegmentName(period)}, ${period.period}`, HOVER_LINE_LENGTH);
  return {
    x: period.period,
    rowName: getSegmentName(period),
    isFlagged: isAlert(period),
    intensity: isHarmful ? 1 : UNHARMED_INTENSITY,
    text: isHarmful ? "harm" : (ALERT_CELL_TEXTS[period.verdict] ?? ""),
    hoverText: `${title}<br>${wrapLabel(formatSentence(period.message), HOVER_LINE_LENGTH)}`,
  };
}

/** Draw each segment's alerts in each period. */
function drawAlertHeatMap(figure, periods) {
  const caption = createCaption(
    "Segments by period",
    "Dark cells are alerts: the ",
    createTerm("by", "segment"),
    " drifted or leaked, or, in the darkest, the model was harmed. Blank ones were not judged.",
  );
  figure.append(caption);
  const cells = periods.filter(isComplete).map(createAlertCell);
  if (cells.length === 0) return;
  const description = "Alerts by segment and period. Choose a segment for its figures.";
  const xaxis = createTimeAxis(figure, periods, getRowLabelWidth(figure));
  drawHeatMap(figure, description, cells, listPeriodStarts(periods), xaxis);
}
