// The chart of a comparison's earlier runs.

/** The pixels that one run's tick label needs. */
const RUN_LABEL_WIDTH = 105;
/** The lengths of a timestamp to the day and to the minute. */
const TIMESTAMP_PREFIX_LENGTHS = ["2024-01-31".length, "2024-01-31 12:00".length];
/** The axis extends past the outer runs by half a step and this share of its length. */
const RUN_AXIS_MARGIN_SHARE = 0.02;

/** Format `timestamps` to the day, the minute or the second: the shortest that keeps them distinct. */
function formatRunLabels(timestamps) {
  const truncate = (length) => timestamps.map((timestamp) => timestamp.slice(0, length));
  const distinctLabels = TIMESTAMP_PREFIX_LENGTHS.map(truncate).find(
    (labels) => getDistinct(labels).length === labels.length,
  );
  return (distinctLabels ?? timestamps).map((label) => label.replace(" ", "<br>"));
}

/** Format a run's hover text. */
function formatRunHoverText(run) {
  const lines = [run.run_at, run.verdict];
  if (run.harm === "harmful") lines.push(run.harm);
  if (run.auc !== null) lines.push(`AUC ${formatScore(run.auc)}`);
  if (run.top_feature) lines.push(wrapLabel(run.top_feature, HOVER_LINE_LENGTH));
  return lines.join("<br>");
}

/** Create the line through the runs' AUCs, with their intervals as error bars. */
function createRunLine(runs) {
  const errorBars = {
    array: runs.map((run) => run.auc_high - run.auc),
    arrayminus: runs.map((run) => run.auc - run.auc_low),
    color: getColour("guide"),
    thickness: 1,
    width: 0,
  };
  return { ...createConnectingLine(getValues(runs, "index"), getValues(runs, "auc")), error_y: errorBars };
}

/** Create an axis with evenly spaced runs, so that retries within an hour do not overlap on a scale of months. */
function createRunAxis(runs, width) {
  const margin = 0.5 + runs.length * RUN_AXIS_MARGIN_SHARE;
  const labelledRuns = selectTicks(runs, width, RUN_LABEL_WIDTH);
  return {
    range: [-margin, runs.length - 1 + margin],
    tickangle: 0,
    tickvals: getValues(labelledRuns, "index"),
    ticktext: formatRunLabels(getValues(labelledRuns, "run_at")),
    title: { text: `The last ${runs.length} runs, evenly spaced (UTC)` },
  };
}

/** Draw the AUC and the verdict of each run. */
function drawHistory(parent, selectRows) {
  const runs = selectRows("history").map((run, index) => ({ ...run, index }));
  const xaxis = createRunAxis(runs, parent.clientWidth);
  const aucFloor = computeAucFloor(getValues(runs, "auc_low"));
  const limit = Number(parent.dataset.limit);
  const traces = [
    createRunLine(runs),
    createReferenceLine("limit", xaxis.range, [limit, limit]),
    ...createVerdictTraces(runs, { getX: (run) => run.index, getHoverText: formatRunHoverText, aucFloor }),
  ];
  const description = `The last ${runs.length} runs, oldest first: ${getValues(runs, "verdict").join(", ")}.`;
  const layout = { height: 260, showlegend: true, margin: { r: 36 }, xaxis, yaxis: createAucAxis(aucFloor) };
  drawChart(parent, description, traces, layout);
}
