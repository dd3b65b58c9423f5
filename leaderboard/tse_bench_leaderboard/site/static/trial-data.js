// The trial table's data, which site/trials.py writes, and the page state in the URL fragment.
"use strict";

const BOARDS = JSON.parse(document.getElementById("boards")?.textContent ?? "[]");
const loadedFiles = new Map();

/** Resolves to the data in a file. It is run as a script, since a page from disk may not fetch. */
function loadData(file) {
  if (!loadedFiles.has(file)) {
    const script = Object.assign(document.createElement("script"), { src: file });
    const data = new Promise((resolve, reject) => {
      script.onload = () => resolve(script.data);
      script.onerror = () => reject(new Error(`${file} could not be loaded.`));
    });
    loadedFiles.set(file, data);
    document.head.append(script);
  }
  return loadedFiles.get(file);
}

/** The page state: board, system, metric, search, sort, direction, page and trial. */
function readState() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** The URL fragment after `changes` to the state. An empty value removes its key. */
function buildUrl(changes) {
  return `#${new URLSearchParams(Object.entries({ ...readState(), ...changes }).filter(([, value]) => value))}`;
}

/** The positions of the trials that match every term of `search`: `tag=value`, `tag="two words"` or any text. */
function searchTrials(index, search) {
  const predicates = [...search.toLowerCase().matchAll(/([^\s=]+)=(?:"([^"]*)"|(\S+))|\S+/g)].map(
    ([term, name, quoted, plain]) => {
      const tag = index.tags.find((tag) => tag.name.toLowerCase() === name);
      if (tag) return (position) => tag.values[position].toLowerCase() === (quoted ?? plain);
      index.texts ??= index.ids.map((id, position) =>
        [id, index.words[position] ?? "", ...index.tags.map((tag) => tag.values[position])].join(" ").toLowerCase(),
      );
      return (position) => index.texts[position].includes(term);
    },
  );
  return [...index.ids.keys()].filter((position) => predicates.every((predicate) => predicate(position)));
}

/** An element with `attributes` and `children`. Text is always added as text. */
function createElement(name, attributes = {}, ...children) {
  const node = document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) if (value != null) node.setAttribute(key, value);
  node.append(...children.filter((child) => child != null));
  return node;
}

/** A metric's unit and direction arrow. */
function formatUnit(metric) {
  return [metric.unit && `(${metric.unit})`, { higher: "↑", lower: "↓" }[metric.better]].filter(Boolean).join(" ");
}

/** The cell of the trial at `position` in one system's column of `metric`. */
function createValueCell({ values, captions }, position, metric, label) {
  const value = values?.[position];
  if (!Number.isFinite(value)) return createElement("td", { class: "number absent", "data-label": label }, "–");
  const caption = captions && createElement("small", { class: "caption" }, `at ${captions[position]}`);
  const text = value.toFixed(metric.digits).replace("-", "−");
  return createElement("td", { class: "number", "data-label": label }, text, caption);
}

// The widest table that fits on paper without wrapping its rows.
const MAX_PRINTED_COLUMNS = 9;
