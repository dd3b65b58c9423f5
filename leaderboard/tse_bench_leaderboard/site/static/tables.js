// Sorting and scrolling tables. A click on a heading sorts best first, and a second click reverses.
"use strict";

/** The direction that a click on `heading` sorts in: "ascending" or "descending". */
function getNextDirection(heading) {
  const currentDirection = heading.getAttribute("aria-sort");
  const descending = currentDirection ? currentDirection === "ascending" : heading.dataset.better === "higher";
  return descending ? "descending" : "ascending";
}

function sortTable(heading) {
  const table = heading.closest("table");
  const direction = getNextDirection(heading);
  for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction);

  // Rows without a value stay last, whatever the direction.
  const compare = (...rows) => {
    const [a, b] = rows.map((row) => row.cells[heading.cellIndex]);
    const absentOrder = a.classList.contains("absent") - b.classList.contains("absent");
    const order = a.dataset.value
      ? a.dataset.value - b.dataset.value
      : a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    return absentOrder || (direction === "descending" ? -order : order);
  };
  for (const body of table.tBodies) body.append(...[...body.rows].sort(compare));

  const label = heading.querySelector("span").textContent;
  table.closest(".table").querySelector(".sorted").textContent = `Sorted by ${label}, ${direction}`;
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => sortTable(heading));
}

/** Fade the right edge of the scroll `container` while it overflows on that side. */
function addOverflowHint(container) {
  const update = () =>
    container.classList.toggle("more", container.scrollLeft + container.clientWidth < container.scrollWidth - 2);
  const resizeObserver = new ResizeObserver(update);
  for (const observed of [container, container.firstElementChild]) resizeObserver.observe(observed);
  container.addEventListener("scroll", update);
  return container;
}

document.querySelectorAll(".scroll").forEach(addOverflowHint);

// A browser leaves a focused heading where it is if any of it is visible, even under the pinned column.
document.addEventListener("focusin", ({ target }) => {
  if (target.matches(".scroll :not(.pinned) > :focus-visible")) {
    target.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
});
