// Shows a changed relation between two columns as a grid of shares for each side.

/** The percentage of the side's colour in the fullest cell. More would leave its text too little contrast. */
const MAX_CELL_COLOUR_PERCENT = 55;
/** A cell is outlined if its share changed by more than this fraction of the largest change. */
const MIN_OUTLINED_CHANGE_RATIO = 0.7;
const EMPTY_CELL = { train_share: 0, test_share: 0 };

/** Return the cells of each pair of columns whose relation changed. */
function selectRelations(selectRows) {
  return groupRows(selectRows("joint_distributions"), (cell) => JSON.stringify([cell.feature, cell.other_feature]));
}

/** List one axis of the grid as `{ bin, label }` in order, from the fields `binName` and `labelName` of `cells`. */
function listGridBins(cells, binName, labelName) {
  const gridBins = groupRows(cells, (cell) => cell[binName]).map(([cell]) => ({
    bin: cell[binName],
    label: cell[labelName],
  }));
  return gridBins.toSorted((first, second) => first.bin - second.bin);
}

/** Create the grid of one side's shares. */
function createRelationGrid(cells, side) {
  const rowBins = listGridBins(cells, "bin", "label");
  const columnBins = listGridBins(cells, "other_bin", "other_label");
  const maxShare = findMaxShare(cells);
  const minOutlinedChange = MIN_OUTLINED_CHANGE_RATIO * Math.max(...cells.map(computeShareChange));

  /** Create the table cell for a pair of bins. */
  function createCell(rowBin, columnBin) {
    const cell = cells.find(({ bin, other_bin }) => bin === rowBin.bin && other_bin === columnBin.bin) ?? EMPTY_CELL;
    const share = cell[`${side}_share`];
    const colourPercent = (MAX_CELL_COLOUR_PERCENT * share) / maxShare;
    const attributes = {
      style: `background: color-mix(in srgb, var(--${side}) ${colourPercent}%, var(--surface))`,
      class: computeShareChange(cell) > minOutlinedChange ? "changed" : "",
    };
    return createElement("td", attributes, formatPercent(share));
  }

  const rowName = createVerbatim("b", `↓ ${cells[0].feature}`);
  const columnName = createVerbatim("b", `${cells[0].other_feature} →`);
  const axisNames = createElement("div", { class: "axis-names" }, rowName, columnName);
  const nameRow = createElement("tr", {}, createElement("td", { colspan: columnBins.length + 1 }, axisNames));
  const columnLabels = columnBins.map(({ label }) => createVerbatim("th", label));
  const labelRow = createElement("tr", {}, createElement("td", {}), columnLabels);
  const shareRows = rowBins.map((rowBin) => {
    const shareCells = columnBins.map((columnBin) => createCell(rowBin, columnBin));
    return createElement("tr", {}, createVerbatim("th", rowBin.label), shareCells);
  });
  const caption = createElement("caption", {}, createLegend(side));
  return createElement("table", { class: "relation-grid" }, caption, nameRow, labelRow, shareRows);
}

/** Create a figure with both sides' grids of one relation. */
function createRelationFigure(cells) {
  const caption = createCaption(
    `${cells[0].feature} with ${cells[0].other_feature}`,
    "The two go together differently. ",
    "Each cell is the share of rows with that pair of values, and those that changed most are outlined.",
  );
  const grids = [createRelationGrid(cells, "train"), createRelationGrid(cells, "test")];
  return createElement("figure", {}, caption, createElement("div", { class: "pair" }, grids));
}

/** Draw every changed relation. */
function drawRelations(parent, selectRows) {
  parent.append(...selectRelations(selectRows).map(createRelationFigure));
}
