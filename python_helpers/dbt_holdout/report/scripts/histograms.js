// Converts a column's stored bins, which hold about equal counts, to a histogram with bars of equal width.

const TARGET_BAR_COUNT = 26;
/** A bar's width is one of these times a power of ten. */
const BAR_WIDTH_STEPS = [1, 2, 5, 10];
/** A round width may be this much smaller than the one that gives `TARGET_BAR_COUNT` bars. */
const MIN_BAR_WIDTH_RATIO = 0.75;
/** With fewer bins, a table shows the distribution better than a histogram. */
const MIN_HISTOGRAM_BIN_COUNT = 5;
/** The axis is fitted to all but this share of each side's rows at each end. */
const TAIL_SHARE = 0.025;
/** Outer bins may extend the axis by this share of its length at each end, which a normal distribution just fits. */
const MAX_AXIS_EXTENSION = 0.9;
/** Puts a value on an edge into the bar above it, whatever the rounding error of the division. */
const EDGE_TOLERANCE = 1e-9;
const SECONDS_PER_DAY = 86_400;
const MILLISECONDS_PER_SECOND = 1000;
/** About the year 9999, the last that a date axis can show. */
const MAX_DATE_SECONDS = 2.5e11;
/** Further digits of a bar's edge are floating-point noise. */
const BAR_EDGE_DIGITS = 12;
const AXIS_TITLE_LINE_LENGTH = 40;

/** Return whether `bin` is a numeric range, and not a level, a boolean or the nulls. */
function isRange(bin) {
  return bin.lowest !== null && bin.highest !== null && bin.kind !== "boolean";
}

/** Find the first of `bins`, after the outermost, at which either side's cumulative share exceeds `TAIL_SHARE`. */
function findTailBoundary(bins) {
  let trainShare = 0;
  let testShare = 0;
  const index = bins.findIndex((bin) => {
    trainShare += bin.train_share;
    testShare += bin.test_share;
    return Math.max(trainShare, testShare) > TAIL_SHARE;
  });
  return bins[Math.max(index, 1)];
}

/** Select the bins for the axis, in order, without a sentinel or a long tail that would compress the others. */
function selectAxisBins(bins) {
  let ranges = bins.filter(isRange).toSorted((first, second) => first.lowest - second.lowest);
  while (ranges.length >= MIN_HISTOGRAM_BIN_COUNT) {
    const low = findTailBoundary(ranges).lowest;
    const high = findTailBoundary(ranges.toReversed()).highest;
    const extension = MAX_AXIS_EXTENSION * (high - low);
    const inliers = ranges.filter((bin) => bin.lowest >= low - extension && bin.highest <= high + extension);
    if (inliers.length === ranges.length) {
      const hasWidth = ranges.at(-1).highest > ranges[0].lowest;
      return hasWidth ? ranges : [];
    }
    ranges = inliers;
  }
  return [];
}

/** Infer the step between a column's possible values: a day for dates, 1 for integers, and otherwise 0. */
function inferResolution(bins) {
  const isDate = bins[0].kind === "timestamp" && bins.every((bin) => bin.lowest % SECONDS_PER_DAY === 0);
  if (isDate) return SECONDS_PER_DAY;
  const isInteger = bins.every((bin) => Number.isInteger(bin.lowest) && Number.isInteger(bin.highest));
  return isInteger ? 1 : 0;
}

/** Choose a round bar width, of at least `resolution`, for an axis of `length`. */
function chooseBarWidth(length, resolution) {
  const targetWidth = length / TARGET_BAR_COUNT;
  const unit = resolution || 1;
  const magnitude = unit * 10 ** Math.floor(Math.log10(targetWidth / unit));
  const step = BAR_WIDTH_STEPS.find((step) => step * magnitude >= targetWidth * MIN_BAR_WIDTH_RATIO);
  return Math.max(resolution, magnitude * step);
}

/** Compute the share of the interval from `start` to `end`, in bar widths, that lies in the bar at `index`. */
function computeOverlap(start, end, index) {
  const isPoint = end <= start;
  if (isPoint) return Math.floor(start) === index ? 1 : 0;
  const overlap = Math.min(end, index + 1) - Math.max(start, index);
  return Math.max(0, overlap) / (end - start);
}

/** Spread each of the ordered `bins` uniformly over bars of equal width, and return the bars and their width. */
function computeBars(bins) {
  const low = bins[0].lowest;
  const high = bins.at(-1).highest;
  const resolution = inferResolution(bins);
  const barWidth = chooseBarWidth(high - low, resolution);
  const origin = Math.floor(low / barWidth) * barWidth;
  const getPosition = (value) => (value - origin) / barWidth + EDGE_TOLERANCE;
  const bars = Array.from({ length: Math.floor(getPosition(high)) + 1 }, (_, index) => ({
    lowest: origin + index * barWidth,
    highest: origin + (index + 1) * barWidth - resolution,
    train_share: 0,
    test_share: 0,
  }));
  for (const bin of bins) {
    const start = getPosition(bin.lowest);
    const end = getPosition(bin.highest + resolution);
    for (const [index, bar] of bars.entries()) {
      const overlap = computeOverlap(start, end, index);
      bar.train_share += overlap * bin.train_share;
      bar.test_share += overlap * bin.test_share;
    }
  }
  return { bars, barWidth };
}

/** Format `seconds` since 1970 as a date, with the time of day if bars are narrower than a day. */
function formatDateEdge(seconds, barWidth) {
  const [date, time] = new Date(seconds * MILLISECONDS_PER_SECOND).toISOString().split(/[T.]/);
  return barWidth < SECONDS_PER_DAY ? `${date} ${time}` : date;
}

/** Format a bar's numeric edge without floating-point noise. */
function formatNumericEdge(value) {
  return String(Number(value.toPrecision(BAR_EDGE_DIGITS)));
}

/** Draw the histogram of the bins from `selectAxisBins`, on an axis named `title`. */
function drawHistogram(parent, bins, title) {
  const { kind } = bins[0];
  const { bars, barWidth } = computeBars(bins);
  const isDateAxis = kind === "timestamp" && bars.every((bar) => Math.abs(bar.highest) < MAX_DATE_SECONDS);
  const axisScale = isDateAxis ? MILLISECONDS_PER_SECOND : 1;
  const formatEdge = isDateAxis ? (seconds) => formatDateEdge(seconds, barWidth) : formatNumericEdge;
  for (const bar of bars) {
    const edges = getDistinct([formatEdge(bar.lowest), formatEdge(bar.highest)]);
    bar.centre = ((bar.lowest + bar.highest) / 2) * axisScale;
    bar.label = `${edges.join(" to ")}, roughly`;
  }
  const axisTitle = kind === "duration" ? `${title} (seconds)` : title;
  const xaxis = {
    type: isDateAxis ? "date" : "linear",
    nticks: 6,
    title: { text: wrapLabel(axisTitle, AXIS_TITLE_LINE_LENGTH) },
  };
  const description = `Histogram of ${title} in train and in test. Its figures follow.`;
  drawShareBars(parent, description, bars, barWidth * axisScale, xaxis);
}
