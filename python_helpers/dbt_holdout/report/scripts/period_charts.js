// Charts of the AUC and of the model's metric over time.

/** The tick format for each value of `every`. */
const TICK_FORMATS = { year: "%Y", quarter: "Q%q<br>%Y", month: "%b<br>%Y" };
const DAY_TICK_FORMAT = "%-d %b<br>%Y";
/** The margin on each side of a single period. */
const HALF_DAY_MILLISECONDS = 43_200_000;
/** With many periods, half of one would leave no room for the outer markers. */
const MIN_TIME_MARGIN_SHARE = 0.01;
const USUAL_BAND_COLOUR = "#d9dee6";
// Sizes in pixels.
const PERIOD_CHART_HEIGHT = 270;
const Y_AXIS_WIDTH = 60;
const RIGHT_MARGIN_WIDTH = 30;
const PERIOD_LABEL_WIDTH = 65;

/** List the distinct first days of `periods`, in order. */
function listPeriodStarts(periods) {
  return getDistinct(getValues(periods, "period")).toSorted();
}

/** Compute the range of a time axis, with a margin of half a period at each end. */
function computeTimeRange(starts) {
  const first = Date.parse(starts[0]);
  const last = Date.parse(starts.at(-1));
  const halfPeriod = starts.length > 1 ? (last - first) / (starts.length - 1) / 2 : HALF_DAY_MILLISECONDS;
  const margin = Math.max(halfPeriod, (last - first) * MIN_TIME_MARGIN_SHARE);
  // plotly.js expects timestamps without a time zone.
  return [first - margin, last + margin].map((time) => new Date(time).toISOString().split(".")[0]);
}

/** Create the time axis of a chart in `parent` whose y axis takes `yAxisWidth` pixels. */
function createTimeAxis(parent, periods, yAxisWidth = Y_AXIS_WIDTH) {
  const starts = listPeriodStarts(periods);
  const { every } = parent.closest("[data-every]").dataset;
  return {
    type: "date",
    range: computeTimeRange(starts),
    tickvals: selectTicks(starts, parent.clientWidth - yAxisWidth - RIGHT_MARGIN_WIDTH, PERIOD_LABEL_WIDTH),
    tickformat: TICK_FORMATS[every] ?? DAY_TICK_FORMAT,
    tickangle: 0,
  };
}

/** List `{ x, low, high }` for each of `periods` that has both fields `lowName` and `highName`. */
function listIntervals(periods, lowName, highName) {
  const intervals = periods.map((period) => ({ x: period.period, low: period[lowName], high: period[highName] }));
  return intervals.filter(({ low, high }) => low !== null && high !== null);
}

/** Create a filled band through `intervals`. */
function createBand(name, intervals, fillcolor) {
  const reversed = intervals.toReversed();
  return {
    name,
    x: [...getValues(intervals, "x"), ...getValues(reversed, "x")],
    y: [...getValues(intervals, "high"), ...getValues(reversed, "low")],
    mode: "lines",
    fill: "toself",
    fillcolor,
    line: { width: 0 },
    hoverinfo: "skip",
  };
}

/** Create the band of the AUCs that are usual in train, extended across `range`, or null without a baseline. */
function createUsualBand(periods, range) {
  const intervals = listIntervals(periods, "usual_auc_low", "usual_auc_high");
  if (intervals.length === 0) return null;
  const extended = [{ ...intervals[0], x: range[0] }, ...intervals, { ...intervals.at(-1), x: range[1] }];
  return createBand("usual", extended, USUAL_BAND_COLOUR);
}

/** Create the caption of the AUC chart. */
function createAucCaption(hasBaseline) {
  const term = createTerm("usual", "usual");
  const baselineText = hasBaseline
    ? ["The grey band is what is ", term, " among train’s own periods."]
    : ["Train has too few periods to show what is ", term, "."];
  return createCaption(
    "How far each period is from train",
    baselineText,
    " One broken column can raise an alert at any AUC.",
    " Periods get a quicker classifier, so the last may differ from the AUC above.",
  );
}

/** Format a period's hover text. */
function formatPeriodHoverText(period) {
  const title = `${period.period}: ${getOutcomeLabel(period)}, ${formatInteger(period.rows)} rows`;
  return `${title}<br>${wrapLabel(formatSentence(period.message), HOVER_LINE_LENGTH)}`;
}

/** Create the markers of `periods`: a trace for each verdict, and one for the periods that were not compared. */
function createPeriodTraces(periods, aucFloor) {
  const options = { getX: (period) => period.period, getHoverText: formatPeriodHoverText, aucFloor };
  const traces = createVerdictTraces(periods.filter(isComplete), options);
  const incomplete = periods.filter((period) => !isComplete(period));
  if (incomplete.length > 0) {
    const name = getDistinct(incomplete.map(getOutcomeLabel)).join(" or ");
    const marker = { symbol: "circle-open", color: getColour("muted"), size: getAucMarkerSize(incomplete.length) };
    traces.push(createAucTrace(name, incomplete, marker, options));
  }
  return traces;
}

/** Draw each period's AUC, with `limit` and the band that is usual in train. */
function drawAucOverTime(figure, periods, limit) {
  const xaxis = createTimeAxis(figure, periods);
  const usualBand = createUsualBand(periods, xaxis.range);
  figure.append(createAucCaption(usualBand !== null));
  const aucFloor = computeAucFloor([...getValues(periods, "auc"), ...getValues(periods, "usual_auc_low")]);
  const traces = [
    createReferenceLine("limit", xaxis.range, [limit, limit]),
    createConnectingLine(getValues(periods, "period"), getValues(periods, "auc")),
    ...createPeriodTraces(periods, aucFloor),
  ];
  if (usualBand) traces.unshift(usualBand);
  const layout = { height: PERIOD_CHART_HEIGHT, showlegend: true, xaxis, yaxis: createAucAxis(aucFloor) };
  drawChart(figure, "Each period's AUC. The list of periods has the figures.", traces, layout);
}

/** Create a trace of the metric value that `getValue` returns for each of `periods`. */
function createMetricTrace(name, periods, getValue, style) {
  const hoverTexts = periods.map((period) => {
    const value = getValue(period);
    return value === null ? "" : `${period.period}: ${name}, ${formatMetric(value)}`;
  });
  return {
    name,
    x: getValues(periods, "period"),
    y: periods.map(getValue),
    customdata: hoverTexts,
    hovertemplate: HOVER_TEMPLATE,
    ...style,
  };
}

/** Create the traces of the expected and actual metric, and the markers of the harmful periods. */
function createMetricTraces(periods) {
  const size = periods.length > MAX_LARGE_MARKER_COUNT ? 3 : 7;
  const harmfulPeriods = periods.filter((period) => period.harm === "harmful");
  return [
    createMetricTrace("expected", periods, (period) => period.expected_value, {
      mode: "lines+markers",
      line: { color: getColour("train"), dash: "dot" },
      marker: { size, symbol: "circle-open" },
    }),
    createMetricTrace("actual", periods, (period) => period.actual_value, {
      mode: "lines+markers",
      line: { color: getColour("text"), width: 1.5 },
      marker: { size },
    }),
    createMetricTrace("harmful", harmfulPeriods, (period) => period.actual_value ?? period.expected_value, {
      mode: "markers",
      marker: { symbol: "triangle-up", size: size + 6, color: getColour("drifted") },
    }),
  ];
}

/** Draw the model's expected and actual metric in each period, with its value on train. */
function drawMetricOverTime(figure, periods) {
  const { metric, is_loss: isLoss, train_value: trainValue } = periods.find(hasMetric);
  const caption = createCaption(
    `The model’s ${metric} in each period`,
    `${isLoss ? "Lower" : "Higher"} is better. The `,
    createTerm("expected", "expected"),
    " value, with its 95% band, needs no labels; the ",
    createTerm("actual", "actual"),
    " one does.",
  );
  figure.append(caption);
  const xaxis = createTimeAxis(figure, periods);
  const intervals = listIntervals(periods, "expected_low", "expected_high");
  const traces = [
    { ...createBand("95% band", intervals, getColour("train-fill")), showlegend: false },
    createReferenceLine("on train", xaxis.range, [trainValue, trainValue]),
    ...createMetricTraces(periods),
  ];
  const nonEmptyTraces = traces.filter((trace) => trace.y.some((value) => value !== null));
  const layout = { height: PERIOD_CHART_HEIGHT, showlegend: true, xaxis, yaxis: { title: { text: metric } } };
  const description = `The model's ${metric} in each period. The list of periods has the figures.`;
  drawChart(figure, description, nonEmptyTraces, layout);
}
