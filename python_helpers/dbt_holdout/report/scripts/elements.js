// Creates DOM elements. Users' text enters the page only as text nodes, never as markup.

/** Leading, trailing, repeated or unusual whitespace, which makes two values differ that look the same. */
const HIDDEN_WHITESPACE = /((?:^ |[^\S \n]|\u200b| (?=\s|$))\s*)/;
/** The same for a part of a sentence, where a single space at either end only separates it from a column name. */
const HIDDEN_INNER_WHITESPACE = /((?:[^\S \n]|\u200b| (?=\s))\s*)/;
/** A long name may wrap after an underscore, so that it need not wrap inside a word. */
const WRAP_POINTS = /(?<=\w{8}_)(?=\w{4})/;
/** Adding thousands of list rows at once would stall the browser. */
const PAGE_SIZE = 25;

/** Create an element. Each of `children` is a node, text or an array of those, and a falsy one is skipped. */
function createElement(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Split `text` into nodes with a line break opportunity at each of `WRAP_POINTS`. */
function insertWrapPoints(text) {
  const [firstWord, ...otherWords] = text.split(WRAP_POINTS);
  return [firstWord, ...otherWords.flatMap((word) => [createElement("wbr", {}), word])];
}

/** Create nodes that show `text` with its hidden whitespace highlighted. Copying them gives the text unchanged. */
function createVerbatimNodes(text, whitespacePattern = HIDDEN_WHITESPACE) {
  // `split` puts the pattern's captures at the odd indices.
  return text.split(whitespacePattern).flatMap((part, index) => {
    const isWhitespace = index % 2 === 1;
    return isWhitespace ? createElement("span", { class: "whitespace" }, part) : insertWrapPoints(part);
  });
}

/** Highlight the hidden whitespace in `element`, which holds text and perhaps column names. */
function highlightWhitespace(element) {
  const pattern = element.childElementCount > 0 ? HIDDEN_INNER_WHITESPACE : HIDDEN_WHITESPACE;
  for (const child of [...element.childNodes]) {
    if (child instanceof Element) {
      highlightWhitespace(child);
      continue;
    }
    const nodes = createVerbatimNodes(child.data, pattern);
    if (nodes.length > 1) child.replaceWith(...nodes);
  }
}

/** Create an element that shows a user's name or value exactly. */
function createVerbatim(tag, text) {
  return createElement(tag, { class: "verbatim" }, createVerbatimNodes(text ?? ""));
}

/** Create a span from the parts of a `finding` or a `message`, with its column names as code. */
function createSentence(parts) {
  const children = (parts ?? []).map((part, index) => {
    const isColumnName = index % 2 === 1;
    return isColumnName ? createElement("code", { class: "column-name" }, part) : part;
  });
  const sentence = createElement("span", { class: "verbatim" }, children);
  highlightWhitespace(sentence);
  return sentence;
}

/** Create a button with `text` that opens the glossary entry `name`. */
function createTerm(name, text) {
  return createElement("button", { class: "term", popovertarget: `term-${name}` }, text);
}

/** Create the badge of a verdict or a harm. */
function createBadge(kind, text = kind) {
  return createElement("span", { class: `badge ${kind}` }, text);
}

/** Create the legend entry of "train" or "test". */
function createLegend(side) {
  return createElement("span", { class: `side-key ${side}` }, side === "train" ? "Train" : "Test");
}

/** Create a paragraph of secondary text. */
function createNote(...children) {
  return createElement("p", { class: "muted" }, ...children);
}

/** Create a figure's caption from its title and description. */
function createCaption(title, ...description) {
  return createElement("figcaption", {}, createVerbatim("h4", title), createNote(...description));
}

/** Create a list row's cell, which shows `label` on a narrow screen, where the list has no header. */
function createLabelledCell(label, text) {
  return createElement("span", { "data-label": label }, text);
}

/** Create the header row of a list. */
function createListHeader(...titles) {
  const cells = titles.map((title) => createElement("span", {}, title));
  return createElement("div", { class: "list-row head" }, cells);
}

/** Create a drop-down list of `labels`. */
function createSelect(labels) {
  const options = labels.map((label) => createElement("option", {}, label));
  return createElement("select", {}, options);
}

/** Create a collapsed `details` element. */
function createCollapsed(title, ...content) {
  return createElement("details", { class: "more" }, createElement("summary", {}, title), ...content);
}

/** Append an empty figure to `parent`, and return it. */
function appendFigure(parent) {
  return parent.appendChild(createElement("figure", {}));
}

/** Replace the content of `list` with the first page of `rows`, and a button that appends the next. */
function showPaginated(list, rows, createRow) {
  const button = createElement("button", { class: "show-more" });
  let shownCount = 0;

  /** Append the next page, and return its first element. */
  function appendPage() {
    const elements = rows.slice(shownCount, shownCount + PAGE_SIZE).map(createRow);
    shownCount += elements.length;
    button.before(...elements);
    button.textContent = `Show more (${formatInteger(rows.length - shownCount)} left)`;
    button.hidden = shownCount === rows.length;
    return elements[0];
  }

  button.addEventListener("click", () => appendPage().querySelector("summary")?.focus());
  list.replaceChildren(button);
  appendPage();
}
