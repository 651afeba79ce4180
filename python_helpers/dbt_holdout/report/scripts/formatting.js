// Formats numbers and labels. The thresholds match core/formatting.py and page.py, so that charts and findings agree.

/** A smaller share would be rounded to 0.0%. */
const MIN_PRINTED_SHARE = 0.0005;
/** Shares outside this range keep one decimal, because a whole percentage would hide their size. */
const MIN_WHOLE_PERCENT_SHARE = 0.095;
const MAX_WHOLE_PERCENT_SHARE = 0.99;
/** From here on, three significant digits leave no decimals, so a metric is shown as a whole number. */
const MIN_WHOLE_METRIC = 99.95;

/** Format a score such as an AUC with three decimals, or null as empty text. */
function formatScore(value) {
  return value === null ? "" : value.toFixed(3);
}

/** Format an integer with thousands separators. */
function formatInteger(value) {
  return value.toLocaleString("en");
}

/** Format a metric of any magnitude, with at least three significant digits. */
function formatMetric(value) {
  return Math.abs(value) >= MIN_WHOLE_METRIC ? formatInteger(Math.round(value)) : value.toPrecision(3);
}

/** Format a share from 0 to 1 as a percentage. */
function formatPercent(share) {
  if (share > 0 && share < MIN_PRINTED_SHARE) return "<0.1%";
  const needsDecimal = share < MIN_WHOLE_PERCENT_SHARE || share > MAX_WHOLE_PERCENT_SHARE;
  const percentage = (share * 100).toFixed(needsDecimal ? 1 : 0);
  return `${Number(percentage)}%`;
}

/** Join the parts of a `finding` or a `message` as plain text, or return empty text for null. */
function formatSentence(parts) {
  return parts?.join("") ?? "";
}

/** Escape `text` for plotly.js, which interprets tags and entities in labels, links among them. */
function escapeLabel(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** Escape `text` and wrap it at `lineLength` characters, after a space, underscore or dot where possible. */
function wrapLabel(text, lineLength) {
  const lastLine = `.{1,${lineLength}}$`;
  const lineToSeparator = `.{1,${lineLength - 1}}[ _.]`;
  const fullLine = `.{1,${lineLength}}`;
  const lines = text.match(new RegExp(`${lastLine}|${lineToSeparator}|${fullLine}`, "gsu")) ?? [];
  return lines.map(escapeLabel).join("<br>");
}
