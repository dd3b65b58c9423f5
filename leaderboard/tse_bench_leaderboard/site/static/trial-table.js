// The table of all trials. It has a column for each system, or for each metric once a system is chosen.
"use strict";

const TRIALS_PER_PAGE = 50;
const getElement = (id) => document.getElementById(id);
let tableState = null; // the rendered table: { index, columns, positions, page }
let lastRenderId = 0;

async function render() {
  const renderId = ++lastRenderId;
  const state = readState();
  const board = BOARDS.find(({ id }) => id === state.board) ?? BOARDS[0];
  const system = board.systems.indexOf(state.system);
  const metric = board.metrics.find(({ name }) => name === state.metric) ?? board.metrics[0];
  showControls(board, system, metric, state.search ?? "");

  const [index, columns] = await Promise.all([loadData(board.index), loadColumns(board, system, metric)]);
  const details = state.trial ? await createTrialDetails(board, index, state.trial) : [];
  if (renderId !== lastRenderId) return; // a later render has started

  const positions = searchTrials(index, state.search ?? "");
  sortPositions(positions, index, columns, state);
  const lastPage = Math.max(0, Math.ceil(positions.length / TRIALS_PER_PAGE) - 1);
  tableState = { index, columns, positions, page: Math.min(Math.max(0, parseInt(state.page) || 0), lastPage) };
  showTable(board, state);
  showCount(lastPage);
  showDetails(details, state.trial);
}

async function loadColumns(board, system, metric) {
  if (system < 0) {
    const values = await loadData(metric.file);
    const detail = `${metric.label} ${formatUnit(metric)}`;
    return board.systems.map((label, systemIndex) => ({
      key: `system:${label}`,
      label,
      detail,
      metric,
      ...values[systemIndex],
    }));
  }
  const values = await Promise.all(board.metrics.map(({ file }) => loadData(file)));
  return board.metrics.map((metric, metricIndex) => {
    const { name, label } = metric;
    return { key: `metric:${name}`, label, detail: formatUnit(metric), metric, ...values[metricIndex][system] };
  });
}

/** Sort in place. Trials without a value stay last. */
function sortPositions(positions, index, columns, { sort, direction }) {
  const sign = direction === "descending" ? -1 : 1;
  const values = columns.find(({ key }) => key === sort)?.values;
  if (values) {
    positions.sort((a, b) => isNaN(values[a]) - isNaN(values[b]) || sign * (values[a] - values[b]) || a - b);
  } else if (sort === "trial") {
    positions.sort((a, b) => (index.ids[a] < index.ids[b] ? -sign : sign));
  }
}

function showControls(board, system, metric, search) {
  const fields = getElement("controls").elements;
  const fillOptions = (select, options, value) => {
    select.replaceChildren(...options.map(([key, label]) => new Option(label, key)));
    select.value = value;
  };
  fillOptions(
    fields.board,
    BOARDS.map(({ id, title }) => [id, title]),
    board.id,
  );
  fillOptions(
    fields.system,
    [["", "All systems"], ...board.systems.map((label) => [label, label])],
    board.systems[system] ?? "",
  );
  if (system < 0)
    fillOptions(
      fields.metric,
      board.metrics.map(({ name, label }) => [name, label]),
      metric.name,
    );
  else fillOptions(fields.metric, [["", "All metrics"]], "");
  fields.metric.disabled = system >= 0;
  if (fields.search.value !== search) fields.search.value = search;
}

function showTable(board, state) {
  const { index, columns, positions, page } = tableState;
  const table = getElement("trials").querySelector("table");
  const focusedKey = table.contains(document.activeElement) && document.activeElement.closest("th")?.dataset.key;

  const headings = [{ key: "trial", label: "Trial", detail: "" }, ...columns].map(({ key, label, detail, metric }) => {
    const button = createElement(
      "button",
      { type: "button" },
      createElement("span", {}, label),
      " ",
      createElement("small", {}, detail),
    );
    const attributes = { scope: "col", class: metric ? "number" : "pinned", "data-key": key };
    const sortAttributes = { "data-better": metric?.better, "aria-sort": key === state.sort ? state.direction : null };
    const heading = createElement("th", { ...attributes, ...sortAttributes }, button);
    heading.addEventListener("click", () => updateState({ sort: key, direction: getNextDirection(heading) }));
    return heading;
  });
  const tags = index.tags.filter((tag) => tag.listed);
  const rows = positions.slice(page * TRIALS_PER_PAGE, (page + 1) * TRIALS_PER_PAGE).map((position) => {
    const id = index.ids[position];
    const link = createElement("a", { href: buildUrl({ board: board.id, trial: id }) }, id);
    const tagLabels = tags.filter((tag) => tag.values[position]).map((tag) => `${tag.name}: ${tag.values[position]}`);
    const cells = columns.map((column) => createValueCell(column, position, column.metric, column.label));
    return createElement(
      "tr",
      {},
      createElement("td", { class: "pinned" }, link, createElement("small", {}, tagLabels.join(" · "))),
      ...cells,
    );
  });
  table.replaceChildren(
    createElement("thead", {}, createElement("tr", {}, ...headings)),
    createElement("tbody", {}, ...rows),
  );
  getElement("trials").classList.toggle("wide", columns.length >= MAX_PRINTED_COLUMNS);
  headings.find((heading) => heading.dataset.key === focusedKey)?.firstChild.focus();
}

function showCount(lastPage) {
  const { positions, page } = tableState;
  const numbers = [
    page * TRIALS_PER_PAGE + 1,
    Math.min((page + 1) * TRIALS_PER_PAGE, positions.length),
    positions.length,
  ];
  const [first, last, total] = numbers.map((number) => number.toLocaleString("en"));
  getElement("count").textContent = positions.length ? `Trials ${first} to ${last} of ${total}` : "No trial matches.";
  getElement("previous").disabled = page === 0;
  getElement("next").disabled = page === lastPage;
}

function showDetails(details, trial = "") {
  const panel = getElement("details");
  panel.replaceChildren(...details);
  panel.hidden = !trial;
  if (trial && trial !== panel.dataset.trial) {
    panel.focus({ preventScroll: true });
    panel.scrollIntoView();
  }
  panel.dataset.trial = trial;
}

/** Save all the trials that match, in their order, as CSV. */
function downloadCsv() {
  const { index, columns, positions } = tableState;
  // A leading apostrophe keeps a spreadsheet from running text as a formula.
  const quoteCsv = (text) => `"${text.replace(/^\s*[=+@-]/, "'$&").replaceAll('"', '""')}"`;
  const lines = [
    ["trial", ...columns.map(({ label, detail }) => `${label} ${detail}`.trim())].map(quoteCsv),
    ...positions.map((position) => [
      quoteCsv(index.ids[position]),
      ...columns.map(({ values }) => (isNaN(values?.[position]) ? "" : values[position])),
    ]),
  ];
  const file = new Blob([lines.map((line) => `${line.join(",")}\n`).join("")], { type: "text/csv" });
  createElement("a", { href: URL.createObjectURL(file), download: "trials.csv" }).click();
}

function updateState(changes) {
  location.replace(buildUrl({ page: "", ...changes }));
}

if (BOARDS.length) {
  const update = () => render().catch((error) => (getElement("count").textContent = error.message));
  addEventListener("hashchange", update);
  getElement("controls").addEventListener("submit", (event) => event.preventDefault());
  getElement("controls").addEventListener("input", ({ target }) =>
    updateState({ [target.name]: target.value, trial: "" }),
  );
  getElement("previous").addEventListener("click", () => updateState({ page: tableState.page - 1 }));
  getElement("next").addEventListener("click", () => updateState({ page: tableState.page + 1 }));
  getElement("download").addEventListener("click", downloadCsv);
  update();
}
