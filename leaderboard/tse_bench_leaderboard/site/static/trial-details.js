// The panel for one trial: its tags, every system's values, and the transcripts.
"use strict";

/** Resolves to the elements that describe the trial `id` of `board`. */
async function createTrialDetails(board, index, id) {
  const closeLink = createElement("a", { href: buildUrl({ trial: "" }), class: "screen-only" }, "Close");
  const header = createElement("header", {}, createElement("h2", {}, createElement("code", {}, id)), closeLink);
  const position = index.ids.indexOf(id);
  if (position < 0) return [header, createElement("p", {}, "This board shows no such trial.")];

  const [details, ...values] = await Promise.all([
    loadData(board.details[Math.floor(position / board.trialsPerFile)]),
    ...board.metrics.map((metric) => loadData(metric.file)),
  ]);
  const { interferer, outputs } = details[position % board.trialsPerFile];
  const references = [
    ["Target", index.words[position]],
    ["Interferer", interferer],
  ];
  const transcripts = [...references, ...board.systems.map((system, systemIndex) => [system, ...outputs[systemIndex]])];
  return [
    header,
    ...index.tags.filter((tag) => tag.values[position]).map((tag) => createTagLink(tag.name, tag.values[position])),
    createValuesTable(board, values, position),
    createElement("dl", { class: "terms" }, ...transcripts.map((entry) => createTranscriptEntry(...entry))),
    createElement("p", { class: "muted" }, createElement("a", { href: "about.html#choices" }, "What the choices mean")),
    createElement("p", { class: "muted" }, "To hear it, run this where the audio is stored:"),
    createElement(
      "pre",
      {},
      `tse-bench listen --suite ${board.suite} --judges ${board.panel} -o listen -- ${quoteShellArgument(id)}`,
    ),
  ];
}

function createTagLink(name, value) {
  const search = /\s/.test(value) ? `${name}="${value}"` : `${name}=${value}`;
  return createElement("a", { class: "tag", href: buildUrl({ search, trial: "", page: "" }) }, `${name}: ${value}`);
}

function createValuesTable(board, values, position) {
  const headings = board.metrics.map((metric) =>
    createElement(
      "th",
      { class: "number", scope: "col" },
      metric.label,
      createElement("small", {}, formatUnit(metric)),
    ),
  );
  const rows = board.systems.map((system, systemIndex) => {
    const cells = board.metrics.map((metric, metricIndex) =>
      createValueCell(values[metricIndex][systemIndex], position, metric, metric.label),
    );
    return createElement("tr", {}, createElement("td", { class: "pinned" }, system), ...cells);
  });
  const head = createElement(
    "thead",
    {},
    createElement("tr", {}, createElement("th", { class: "pinned" }, "System"), ...headings),
  );
  const table = createElement("table", {}, head, createElement("tbody", {}, ...rows));
  const classes = headings.length < MAX_PRINTED_COLUMNS ? "table" : "table wide";
  return createElement(
    "div",
    { class: classes },
    addOverflowHint(createElement("div", { class: "scroll", tabindex: 0 }, table)),
  );
}

/** A clip's transcript, with the choices that its system made or the reason why it failed. */
function createTranscriptEntry(name, transcript, choicesJson, failure) {
  const choiceTags = Object.entries(JSON.parse(choicesJson ?? "{}")).map(([choice, value]) => {
    const roundedValue = typeof value === "number" ? Number(value.toPrecision(3)) : value;
    return createElement("span", { class: "tag" }, `${choice}: ${roundedValue}`);
  });
  if (transcript == null && !choiceTags.length && !failure) return null;
  const text = failure ? `Failed: ${failure}` : transcript;
  return createElement("div", {}, createElement("dt", {}, name), createElement("dd", {}, text, " ", ...choiceTags));
}

function quoteShellArgument(text) {
  return /^[\w:.+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
