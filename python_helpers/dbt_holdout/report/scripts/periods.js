// Lays out the charts and the list of a comparison's periods and segments.

/** The text for each `PeriodStatus` that has no verdict. */
const INCOMPLETE_STATUS_LABELS = { unfinished: "unfinished", too_small: "too few rows", empty: "no rows" };
const ALERT_VERDICTS = ["drifted", "leaked"];
const SEGMENT_LABEL_LENGTH = 18;

/** Return whether `period` was compared. */
function isComplete(period) {
  return period.status === "complete";
}

/** Return whether `period` drifted, leaked or harmed the model. */
function isAlert(period) {
  return ALERT_VERDICTS.includes(period.verdict) || period.harm === "harmful";
}

/** Return whether the model was scored in `period`. */
function hasMetric(period) {
  return period.metric !== null;
}

/** Count the alerts among `periods`. */
function countAlerts(periods) {
  return periods.filter(isAlert).length;
}

/** Return the name of the segment of `row`. */
function getSegmentName(row) {
  return row.segment ?? "All rows";
}

/** Return the verdict of `period`, or the reason why it has none. */
function getOutcomeLabel(period) {
  return INCOMPLETE_STATUS_LABELS[period.status] ?? period.verdict;
}

/** Create the list cell with the verdict and the harm of `period`. */
function createOutcomeCell(period) {
  const verdictBadge = createBadge(isComplete(period) ? period.verdict : "unknown", getOutcomeLabel(period));
  const cell = createElement("span", {}, verdictBadge, " ");
  if (period.harm) cell.append(createBadge(period.harm, period.harm === "unknown" ? "harm unknown" : period.harm));
  return cell;
}

/** Create the list cell with the message, the metric and the unusual columns of `period`. */
function createReasonCell(period, unusualRows) {
  const cell = createElement("span", {}, createSentence(period.message));
  const metricValues = [];
  if (period.expected_value !== null) metricValues.push(`expected ${formatMetric(period.expected_value)}`);
  if (period.actual_value !== null) metricValues.push(`actual ${formatMetric(period.actual_value)}`);
  if (metricValues.length > 0) cell.append(createNote(`${period.metric}: ${metricValues.join(", ")}`));

  const periodRows = unusualRows.filter((row) => row.period === period.period && row.segment === period.segment);
  const drifts = periodRows.map((row) => `${row.feature} (${formatPercent(row.drift)})`);
  if (drifts.length > 0) cell.append(createNote(`Unusual: ${drifts.join(", ")}`));
  return cell;
}

/** Create a paginated list of `periods`, whose first column has `heading` and the result of `getName`. */
function createPeriodList(periods, driftRows, heading, getName) {
  const unusualRows = driftRows.filter((row) => row.is_unusual);
  const list = createElement("div", {});
  showPaginated(list, periods, (period) =>
    createElement(
      "div",
      { class: "list-row" },
      createVerbatim("b", getName(period)),
      createOutcomeCell(period),
      createLabelledCell("Rows", formatInteger(period.rows)),
      createLabelledCell("AUC", formatScore(period.auc)),
      createReasonCell(period, unusualRows),
    ),
  );
  const header = createListHeader(heading, createTerm("verdict", "Verdict"), "Rows", createTerm("auc", "AUC"), "Why");
  return createElement("div", { class: "period-list" }, header, list);
}

/** Draw the list and the heat map of `segments`, for a comparison with `by` and no `time`. */
function drawUndatedSegments(parent, segments, driftRows) {
  const alertsFirst = [...segments.filter(isAlert), ...segments.filter((segment) => !isAlert(segment))];
  parent.append(createPeriodList(alertsFirst, driftRows, "Segment", getSegmentName));
  if (driftRows.length === 0) return;
  const names = getValues(segments, "segment");
  const indices = [...names.keys()];
  const labels = segments.map((segment) => wrapLabel(getSegmentName(segment), SEGMENT_LABEL_LENGTH));
  drawDriftHeatMap(appendFigure(parent), driftRows, {
    unit: "segment",
    getX: (row) => names.indexOf(row.segment),
    xValues: indices,
    xaxis: { tickvals: indices, ticktext: labels },
  });
}

/** Draw the charts and the list of one segment's `periods`. */
function drawSegmentOverTime(parent, periods, driftRows, limit) {
  const pair = parent.appendChild(createElement("div", { class: "pair" }));
  // Append both figures before drawing either, so that each chart gets its final width.
  const aucFigure = appendFigure(pair);
  const metricFigure = periods.some(hasMetric) ? appendFigure(pair) : null;
  drawAucOverTime(aucFigure, periods, limit);
  if (metricFigure) drawMetricOverTime(metricFigure, periods);
  if (driftRows.length > 0) {
    drawDriftHeatMap(appendFigure(parent), driftRows, {
      unit: "period",
      getX: (row) => row.period,
      xValues: getValues(periods, "period"),
      xaxis: createTimeAxis(parent, periods, getRowLabelWidth(parent)),
    });
  }
  const list = createPeriodList(periods.toReversed(), driftRows, "Period from", (period) => period.period);
  parent.append(createCollapsed("List of periods, newest first", list));
}

/** Format the option for the segment with these `periods`. */
function formatSegmentOption(periods) {
  return `${getSegmentName(periods[0])} (${countAlerts(periods)} of ${periods.length} periods raised an alert)`;
}

/** Draw the charts over time for a selectable segment, after the heat map of all segments if there are several. */
function drawDatedSegments(parent, periods, selectRows) {
  const getPriority = (segmentPeriods) => (segmentPeriods[0].segment === null ? Infinity : countAlerts(segmentPeriods));
  const segments = groupRows(periods, (period) => period.segment).toSorted(createDescendingComparator(getPriority));
  const segmentSelect = createSelect(segments.map(formatSegmentOption));
  if (segments.length > 1) {
    drawAlertHeatMap(appendFigure(parent), segments.flat());
    const label = createElement("label", {}, "Segment to chart ", segmentSelect);
    parent.append(createElement("div", { class: "controls" }, label));
  }
  const charts = parent.appendChild(createElement("div", { class: "stack" }));

  /** Replace the charts with those of the selected segment. */
  function drawSelectedSegment() {
    const segmentPeriods = segments[segmentSelect.selectedIndex];
    const driftRows = selectRows("period_features", { segment: segmentPeriods[0].segment });
    for (const chart of charts.querySelectorAll(".plot")) {
      Plotly.purge(chart);
    }
    charts.replaceChildren();
    drawSegmentOverTime(charts, segmentPeriods, driftRows, Number(parent.dataset.limit));
  }

  segmentSelect.addEventListener("change", drawSelectedSegment);
  drawSelectedSegment();
}

/** Draw a comparison's periods, or its segments if it has no `time`. */
function drawPeriods(parent, selectRows) {
  parent.classList.add("stack");
  const rows = selectRows("periods");
  const datedRows = rows.filter((row) => row.period !== null);
  if (datedRows.length > 0) {
    drawDatedSegments(parent, datedRows, selectRows);
    return;
  }
  const totalsFirst = [...rows.filter((row) => row.segment === null), ...rows.filter((row) => row.segment !== null)];
  drawUndatedSegments(parent, totalsFirst, selectRows("period_features"));
}
