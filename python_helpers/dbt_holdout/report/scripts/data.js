// Decodes and queries the tables that chart_data.py encoded.

/**
 * @callback RowSelector Return one comparison's rows of a table.
 * @param {string} tableName
 * @param {Object} [filters] The value that each of these columns must have.
 * @returns {Object[]} A `finding` or `message` is an array with text at even indices and column names at odd ones.
 */

/** Decode the gzipped JSON that the page holds in base64. */
async function decodeTables() {
  const binary = atob(document.getElementById("chart-data").textContent);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) {
    bytes[index] = binary.charCodeAt(index);
  }
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

/** Return the value at `index` of a column, which is a list of numbers or a dictionary of codes and labels. */
function getCell(column, index) {
  if (!column.codes) return column[index];
  return column.labels[column.codes[index]] ?? null;
}

/**
 * Create the function that selects the rows of `comparison` from the decoded `tables`.
 * @returns {RowSelector}
 */
function createRowSelector(tables, comparison) {
  return (tableName, filters = {}) => {
    const table = tables[tableName];
    if (!table) return [];
    const conditions = Object.entries(filters);
    const columns = Object.entries(table);
    const { codes, labels } = table.comparison;
    const code = labels.indexOf(comparison);
    const rows = [];
    // A comparison's rows are contiguous.
    for (let index = codes.indexOf(code); codes[index] === code; index++) {
      const isMatch = conditions.every(([name, value]) => getCell(table[name], index) === value);
      if (!isMatch) continue;
      const row = {};
      for (const [name, column] of columns) {
        row[name] = getCell(column, index);
      }
      rows.push(row);
    }
    return rows;
  };
}

/** Return the distinct `values`, in order of first occurrence. */
function getDistinct(values) {
  return [...new Set(values)];
}

/** Return the field `name` of each of `rows`. */
function getValues(rows, name) {
  return rows.map((row) => row[name]);
}

/** Group `rows` into arrays by `getKey`, in order of first occurrence. */
function groupRows(rows, getKey) {
  return [...Map.groupBy(rows, getKey).values()];
}

/** Create a comparator that sorts by the non-negative result of `getValue`, highest first and nulls last. */
function createDescendingComparator(getValue) {
  return (first, second) => (getValue(second) ?? -1) - (getValue(first) ?? -1);
}

/** Return the absolute difference between the train and test shares of a bin or a cell. */
function computeShareChange(bin) {
  return Math.abs(bin.train_share - bin.test_share);
}

/** Return the largest share that any of `bins` has on either side. */
function findMaxShare(bins) {
  return Math.max(...getValues(bins, "train_share"), ...getValues(bins, "test_share"));
}
