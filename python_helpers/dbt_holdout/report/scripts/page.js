// Draws each part of the page when it is first needed, and handles clicks.

/** The function for each value of `data-draw`. It takes the element and a `RowSelector`. */
const DRAW_FUNCTIONS = {
  column: drawLeadingColumn,
  columns: drawColumnList,
  relations: drawRelations,
  periods: drawPeriods,
  history: drawHistory,
  roc: drawRocCurves,
  scores: drawScoreHistogram,
};
const CLICK_HANDLERS = {
  "a[href^='#']": followLink,
  "[data-copy]": copySql,
  "[data-column]": showColumn,
};
/** A part is drawn when it comes within this distance below the viewport, so that it is ready when it is reached. */
const PRELOAD_MARGIN = "0px 0px 600px";
const COPY_FEEDBACK_MILLISECONDS = 2000;

const tablesPromise = decodeTables();
const drawPromises = new Map();

/** Draw the element `part` unless that has begun, and return the promise of its completion. */
function drawPart(part) {
  if (!drawPromises.has(part)) {
    const { comparison } = part.closest("[data-comparison]").dataset;
    const draw = DRAW_FUNCTIONS[part.dataset.draw];
    const promise = tablesPromise.then((tables) => draw(part, createRowSelector(tables, comparison)));
    drawPromises.set(part, promise);
  }
  return drawPromises.get(part);
}

/** List the parts inside `container` that no collapsed element hides. */
function listExpandedParts(container) {
  return [...container.querySelectorAll("[data-draw]")].filter((part) => !part.closest("details:not([open])"));
}

/** Draw each part when it nears the viewport, is expanded or is printed, so that a large page opens at once. */
function drawPartsLazily() {
  const drawVisibleParts = (entries) => {
    for (const entry of entries) {
      if (entry.isIntersecting) drawPart(entry.target);
    }
  };
  const observer = new IntersectionObserver(drawVisibleParts, { rootMargin: PRELOAD_MARGIN });
  for (const part of listExpandedParts(document)) {
    observer.observe(part);
  }
  for (const details of document.querySelectorAll(".accordion > details:not([open])")) {
    details.addEventListener("toggle", () => listExpandedParts(details).forEach(drawPart));
  }
  addEventListener("beforeprint", () => listExpandedParts(document).forEach(drawPart));
}

/** Follow a link within the page. */
function followLink(link, event) {
  const target = document.getElementById(link.getAttribute("href").slice(1));
  if (target.id === "glossary") target.querySelector("details").open = true;
  const isInNotebookFrame = location.protocol === "about:";
  if (!isInNotebookFrame) return;
  // In a frame, the default action would load the notebook's URL.
  event.preventDefault();
  target.focus({ preventScroll: true });
  scrollBy(0, target.getBoundingClientRect().top);
}

/** Copy the SQL before `button` with `execCommand`, because a notebook's frame forbids `navigator.clipboard`. */
function copySql(button) {
  const code = button.previousElementSibling;
  const writeClipboard = (event) => {
    event.clipboardData.setData("text/plain", code.textContent);
    event.preventDefault();
  };
  getSelection().selectAllChildren(code);
  addEventListener("copy", writeClipboard, { once: true });
  button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  setTimeout(() => {
    button.textContent = "Copy SQL";
  }, COPY_FEEDBACK_MILLISECONDS);
}

/** Open the list of columns at the column that `button` names. */
async function showColumn(button) {
  const columnList = button.closest("section").querySelector("details.columns");
  columnList.open = true;
  await drawPart(columnList.querySelector("[data-draw]"));
  const searchInput = columnList.querySelector("input");
  searchInput.value = button.dataset.column;
  searchInput.dispatchEvent(new Event("input"));
  const firstMatch = columnList.querySelector("details");
  if (firstMatch) firstMatch.open = true;
  columnList.scrollIntoView();
  const focusTarget = firstMatch?.querySelector("summary") ?? searchInput;
  focusTarget.focus({ preventScroll: true });
}

/** Pass a click to the handler of each selector that its target matches. */
function dispatchClick(event) {
  for (const [selector, handleClick] of Object.entries(CLICK_HANDLERS)) {
    const target = event.target.closest(selector);
    if (target) handleClick(target, event);
  }
}

document.querySelectorAll(".verbatim").forEach(highlightWhitespace);
drawPartsLazily();
addEventListener("click", dispatchClick);
