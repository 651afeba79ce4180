// Shows one column's bins: as a histogram if they are numeric ranges, and otherwise as a table of shares.

/** A single value whose share changed by this much is also listed, because a bar would blur it. */
const MIN_SPIKE_CHANGE = 0.02;
/** Its change must also be this many times that of any other bin. */
const MIN_SPIKE_RATIO = 1.5;
/** Under a histogram, a full-width bar stands for at least this share, so that a small share looks small. */
const MIN_FULL_BAR_SHARE = 0.2;
/** A table of more than `MAX_UNCOLLAPSED_LEVELS` shows the `VISIBLE_LEVEL_COUNT` levels that changed most. */
const MAX_UNCOLLAPSED_LEVELS = 10;
const VISIBLE_LEVEL_COUNT = 8;
/** A longer label needs a wider first column. */
const MAX_SHORT_LABEL_LENGTH = 18;
/** Separates the edges in a bin's label. */
const RANGE_SEPARATOR = " to ";

/** Create a table row with the label, the bars and the shares of `bin`. */
function createShareRow(bin, fullBarShare) {
  const createBar = (tag, share) => createElement(tag, { style: `width: ${(100 * share) / (fullBarShare || 1)}%` });
  const label = createVerbatim("th", bin.label === "(other)" ? "(all rarer values)" : bin.label);
  label.scope = "row";
  const bars = createElement("div", { class: "bar" }, createBar("i", bin.train_share), createBar("b", bin.test_share));
  const contents = [bars, formatPercent(bin.train_share), formatPercent(bin.test_share)];
  const cells = contents.map((content) => createElement("td", {}, content));
  return createElement("tr", {}, label, cells);
}

/** Create a table with bars, in which a label of any length wraps and which a screen reader can read. */
function createShareTable(bins, heading, fullBarShare) {
  const header = createElement(
    "tr",
    {},
    createElement("th", {}, heading),
    createElement("td", {}),
    createElement("th", {}, "Train"),
    createElement("th", {}, "Test"),
  );
  const rows = bins.map((bin) => createShareRow(bin, fullBarShare));
  const hasLongLabels = bins.some((bin) => bin.label.length > MAX_SHORT_LABEL_LENGTH);
  const attributes = { class: hasLongLabels ? "share-table long-labels" : "share-table" };
  return createElement("table", attributes, createElement("thead", {}, header), createElement("tbody", {}, rows));
}

/** Merge the consecutive `bins` that lie beyond one end of the axis. */
function mergeOutlierBins(bins) {
  const lowEdge = bins[0].label.split(RANGE_SEPARATOR)[0];
  const highEdge = bins.at(-1).label.split(RANGE_SEPARATOR).at(-1);
  const sumShares = (name) => getValues(bins, name).reduce((total, share) => total + share);
  return {
    label: `${getDistinct([lowEdge, highEdge]).join(RANGE_SEPARATOR)} (off the axis)`,
    train_share: sumShares("train_share"),
    test_share: sumShares("test_share"),
  };
}

/** Find the bin of a single value whose share changed far more than any other's, or return null. */
function findSpike(axisBins) {
  const [largest, secondLargest] = axisBins.toSorted(createDescendingComparator(computeShareChange));
  const minChange = Math.max(MIN_SPIKE_CHANGE, MIN_SPIKE_RATIO * computeShareChange(secondLargest));
  const isSingleValue = largest.lowest === largest.highest;
  return isSingleValue && computeShareChange(largest) >= minChange ? largest : null;
}

/** List what the histogram of `axisBins` does not show: a spike, the outliers at each end, and nulls. */
function listSpecialBins(bins, axisBins) {
  const omittedBins = bins.filter((bin) => !axisBins.includes(bin));
  const outlierGroups = groupRows(omittedBins.filter(isRange), (bin) => bin.lowest < axisBins[0].lowest);
  const specialBins = [...outlierGroups.map(mergeOutlierBins), ...omittedBins.filter((bin) => !isRange(bin))];
  const spike = findSpike(axisBins);
  if (spike) specialBins.unshift({ ...spike, label: `exactly ${spike.label}` });
  return specialBins;
}

/** Draw a histogram, a table of what it omits, and a collapsed table of all `bins`. */
function drawNumericBins(parent, bins, axisBins, title) {
  const maxShare = findMaxShare(bins);
  drawHistogram(parent, axisBins, title);
  const specialBins = listSpecialBins(bins, axisBins);
  if (specialBins.length > 0) {
    parent.append(createShareTable(specialBins, "Value", Math.max(maxShare, MIN_FULL_BAR_SHARE)));
  }
  parent.append(createCollapsed("Exact figures", createShareTable(bins, "Value", maxShare)));
}

/** Draw a table of levels. If there are many, those that changed least are collapsed. */
function drawLevelBins(parent, bins) {
  const maxShare = findMaxShare(bins);
  if (bins.length <= MAX_UNCOLLAPSED_LEVELS) {
    parent.append(createShareTable(bins, "Value", maxShare));
    return;
  }
  const visibleBins = bins.toSorted(createDescendingComparator(computeShareChange)).slice(0, VISIBLE_LEVEL_COUNT);
  const otherBins = bins.filter((bin) => !visibleBins.includes(bin));
  parent.append(
    createShareTable(visibleBins, "Changed most", maxShare),
    createCollapsed(`${otherBins.length} more`, createShareTable(otherBins, "Value", maxShare)),
  );
}

/** Draw the distribution of one column, or of one of its transforms. */
function drawDistribution(parent, bins) {
  const { feature, transform } = bins[0];
  const axisBins = selectAxisBins(bins);
  if (axisBins.length > 0) {
    drawNumericBins(parent, bins, axisBins, transform ? `${feature}: ${transform}` : feature);
  } else {
    drawLevelBins(parent, bins);
  }
}
