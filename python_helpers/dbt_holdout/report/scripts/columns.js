// The figures of the leading columns, and the searchable list of all columns.

/** The text for each `FeatureStatus`. */
const STATUS_LABELS = {
  used: "compared",
  key: "key",
  group: "group",
  target: "target",
  prediction: "prediction",
  excluded: "excluded",
  identifier: "identifier, set aside",
  constant: "never varies",
  train_only: "only in train",
  test_only: "only in test",
};
const COLUMN_COMPARATORS = {
  "Worst first": (first, second) => first.rank - second.rank,
  Name: (first, second) => first.feature.localeCompare(second.feature, "en", { numeric: true }),
  Role: (first, second) => STATUS_LABELS[first.status].localeCompare(STATUS_LABELS[second.status]),
  Importance: createDescendingComparator((column) => column.importance),
  "AUC alone": createDescendingComparator((column) => column.solo_auc),
  Relevance: createDescendingComparator((column) => column.relevance),
  "Change in nulls": createDescendingComparator((column) => Math.abs(column.test_null_share - column.train_null_share)),
};
const DEFAULT_FINDING = ["It helps to tell the sides apart, but no single change stands out."];

/** Return the bins of each distribution of `feature`: first of its changed transforms, and then of its values. */
function selectDistributions(selectRows, feature) {
  const transforms = groupRows(selectRows("transform_distributions", { feature }), (bin) => bin.transform);
  const values = selectRows("distributions", { feature });
  return values.length > 0 ? [...transforms, values] : transforms;
}

/** Return the title that distinguishes `bins` from the column's other distributions. */
function getDistributionTitle(bins) {
  return `Its ${bins[0].transform ?? "values"}`;
}

/** Create the subtitle of the distribution `bins`. */
function createDistributionSubtitle(bins) {
  return createElement("p", { class: "subtitle" }, getDistributionTitle(bins));
}

/** Draw a leading column's finding and first distribution. Its others are drawn when they are expanded. */
function drawLeadingColumn(parent, selectRows) {
  const [column] = selectRows("features", { feature: parent.dataset.name });
  const title = column.status === "used" ? column.feature : `${column.feature} (${STATUS_LABELS[column.status]})`;
  parent.append(createCaption(title, createSentence(column.finding ?? DEFAULT_FINDING)));
  const [firstBins, ...otherDistributions] = selectDistributions(selectRows, column.feature);
  if (!firstBins) return;
  if (firstBins[0].transform) parent.append(createDistributionSubtitle(firstBins));
  drawDistribution(parent, firstBins);
  for (const bins of otherDistributions) {
    const details = createCollapsed(getDistributionTitle(bins));
    details.addEventListener("toggle", () => drawDistribution(details, bins), { once: true });
    parent.append(details);
  }
}

/** Format both sides' null shares, or return empty text if neither has nulls. */
function formatNullShares(column) {
  const shares = [column.train_null_share, column.test_null_share];
  if (!shares.some(Boolean)) return "";
  return shares.map((share) => (share === null ? "–" : formatPercent(share))).join(" → ");
}

/** Create the note that explains why `column` has no chart. */
function createMissingChartNote(column) {
  if (column.status !== "used") return createNote("Its values were not compared, so there is no chart.");
  return createNote("This page has no chart of it. See the ", createTerm("tables", "result table"), " distributions.");
}

/** Draw all the distributions and changed relations of `column`. */
function drawColumnDetails(parent, column, selectRows) {
  const grid = parent.appendChild(createElement("div", { class: "grid" }));
  const distributions = selectDistributions(selectRows, column.feature);
  if (distributions.length === 0) grid.append(createMissingChartNote(column));
  // Append every figure before drawing any, so that each chart gets its final width.
  const figures = distributions.map(() => appendFigure(grid));
  for (const [index, bins] of distributions.entries()) {
    if (distributions.length > 1) figures[index].append(createDistributionSubtitle(bins));
    drawDistribution(figures[index], bins);
  }
  const involvesColumn = ([cell]) => cell.feature === column.feature || cell.other_feature === column.feature;
  const relations = selectRelations(selectRows).filter(involvesColumn);
  parent.append(createElement("div", {}, relations.map(createRelationFigure)));
}

/** Create the list row of `column`, which draws its charts when it is first expanded. */
function createColumnRow(column, selectRows) {
  const summary = createElement(
    "summary",
    { class: "list-row" },
    createVerbatim("span", column.feature),
    createElement("span", {}, STATUS_LABELS[column.status]),
    createLabelledCell("Importance", formatScore(column.importance)),
    createLabelledCell("AUC alone", formatScore(column.solo_auc)),
    createLabelledCell("Relevance", formatScore(column.relevance)),
    createLabelledCell("Null", formatNullShares(column)),
    createSentence(column.finding),
  );
  const details = createElement("details", {}, summary);
  details.addEventListener("toggle", () => drawColumnDetails(details, column, selectRows), { once: true });
  return details;
}

/** Return the `columns` whose name, role or finding contains `query`: an exact name first, then by `comparator`. */
function searchColumns(columns, query, comparator) {
  const lowerCaseQuery = query.toLowerCase();
  const matches = columns.filter((column) => {
    const texts = [column.feature, STATUS_LABELS[column.status], formatSentence(column.finding)];
    return texts.some((text) => text.toLowerCase().includes(lowerCaseQuery));
  });
  const exactMatches = matches.filter((column) => column.feature === query);
  const otherMatches = matches.filter((column) => column.feature !== query);
  return [...exactMatches, ...otherMatches.toSorted(comparator)];
}

/** Draw the list of all columns, with its search and sort controls. */
function drawColumnList(parent, selectRows) {
  const columns = selectRows("features");
  const searchInput = createElement("input", { type: "search", placeholder: "Name, role or finding" });
  const orderSelect = createSelect(Object.keys(COLUMN_COMPARATORS));
  const status = createElement("small", { role: "status" });
  const list = createElement("div", {});

  /** Show the columns that match the controls. */
  function updateList() {
    const matches = searchColumns(columns, searchInput.value, COLUMN_COMPARATORS[orderSelect.value]);
    const counts = `${formatInteger(matches.length)} of ${formatInteger(columns.length)}`;
    status.textContent = `${counts} columns. Select one for its chart.`;
    showPaginated(list, matches, (column) => createColumnRow(column, selectRows));
  }

  searchInput.addEventListener("input", updateList);
  orderSelect.addEventListener("change", updateList);
  const controls = createElement(
    "div",
    { class: "controls" },
    createElement("label", {}, "Search ", searchInput),
    createElement("label", {}, "Sort by ", orderSelect),
    status,
    createElement("span", {}, createLegend("train"), " ", createLegend("test")),
  );
  const header = createListHeader(
    "Column",
    createTerm("feature", "Role"),
    createTerm("importance", "Importance"),
    createTerm("solo-auc", "AUC alone"),
    createTerm("relevance", "Relevance"),
    createTerm("null", "Null, train → test"),
    "Finding",
  );
  parent.classList.add("column-list");
  parent.append(controls, header, list);
  updateList();
}
