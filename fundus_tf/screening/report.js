"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const priorityWords = new Map(data.priorities);
const ranks = [...priorityWords.keys()].reverse();
// Only one page of rows is in the document, which keeps thousands of them quick.
const PAGE = 100;
const naturally = new Intl.Collator(undefined, { numeric: true }).compare;
const CAPTIONS = {
  photograph: "The photograph",
  vessels: "Arteries red, veins blue, the disc yellow, its cup green, the fovea as a cross, and zones B and C.",
  heat: "Where the model saw most sign of disease. The fainter, the less likely.",
};
const STATUS_WORDS = { ungradable: "Ungradable", unsupported: "Unsupported", not_fundus: "Not a fundus", error: "Error" };

const text = (title, key, kind = "") => ({ title, kind, value: (row) => row[key], show: String });
const number = (title, key, places) => ({ ...text(title, key, "number"), show: (x) => x.toFixed(places) });
const priority = { title: "Priority", kind: "", value: (row) => ranks.indexOf(row.priority) };
const finding = {
  ...text("Disease, or why not assessed", null, "finding"),
  value: (row) => (row.status === "ok" ? row.disease : `${STATUS_WORDS[row.status]}: ${row.detail}`),
};
const verdict = [number("DR grade", "dr_grade", 0), number("P(referable)", "p_referable", 3), finding];
const COLUMNS = {
  patients: [
    priority, text("Patient", "patient", "name"), text("Worse eye", "worse_eye"), text("Photograph", "image", "name"),
    ...verdict, number("Photographs", "photographs", 0), number("Not assessed", "not_assessed", 0),
  ],
  photographs: [
    priority, text("Photograph", "image", "name"), ...verdict, number("P(any disease)", "p_any_disease", 2),
    number("P(good)", "p_good", 2), number("Cup / disc", "cup_to_disc", 2), number("AVR", "avr", 2),
    number("Vessel density", "vessel_density", 3), number("Fractal dimension", "fractal_dimension", 3),
    number("Calibre (%)", "mean_calibre", 2), number("Tortuosity", "tortuosity", 3),
    number("Branch points", "branch_points", 0),
  ],
};

// Text goes in only as text nodes, so no file's or patient's name can become markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function view(row) {
  const dialog = document.querySelector("dialog");
  const grade = row.status === "ok" ? `Retinopathy grade ${row.dr_grade}. Disease: ` : "";
  dialog.querySelector("h2").textContent = row.image;
  dialog.querySelector("p").replaceChildren(badge(row), ` ${grade}${finding.value(row)}.`);
  const figures = Object.keys(CAPTIONS).filter((kind) => row.pictures[kind]).map((kind) => {
    const picture = element("img", { src: row.pictures[kind], alt: CAPTIONS[kind] });
    const link = element("a", { href: row.pictures[kind], target: "_blank" }, picture);
    return element("figure", {}, link, element("figcaption", {}, CAPTIONS[kind]));
  });
  dialog.querySelector(".pictures").replaceChildren(...figures);
  dialog.showModal();
}

function badge(row) {
  return element("span", { className: `badge ${row.priority}` }, priorityWords.get(row.priority));
}

function line(row, columns) {
  const cells = columns.map((column) => {
    const value = column.value(row);
    const content = column === priority ? badge(row) : value === null ? "" : column.show(value);
    return element("td", { className: column.kind }, content);
  });
  const onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // Or the same key would press the dialog's Close.
    view(row);
  };
  return element("tr", { tabIndex: 0, onclick: () => view(row), onkeydown }, ...cells);
}

function order(column, direction) {
  return (one, other) => {
    const [a, b] = [column.value(one), column.value(other)];
    if (a === null || b === null) return (a === null) - (b === null);
    return direction * (typeof a === "number" ? a - b : naturally(a, b));
  };
}

function table(section, rows, columns) {
  const find = (selector) => section.querySelector(selector);
  let sorted = rows, sortedBy = priority, direction = -1;

  function draw(start) {
    const words = find("input").value.trim().toLowerCase(), wanted = find("select").value;
    const searched = (row) => [row.image, row.patient, row.status, priorityWords.get(row.priority), finding.value(row)];
    const fits = (row) => searched(row).join("\n").toLowerCase().includes(words);
    const kept = sorted.filter((row) => (!wanted || row.priority === wanted) && fits(row));
    const page = kept.slice(start, start + PAGE);
    find("tbody").replaceChildren(...page.map((row) => line(row, columns)));
    find(".count").textContent = page.length ? `${start + 1}–${start + page.length} of ${kept.length}` : "No rows";
    Object.assign(find(".previous"), { disabled: !start, onclick: () => draw(start - PAGE) });
    Object.assign(find(".next"), { disabled: start + PAGE >= kept.length, onclick: () => draw(start + PAGE) });
    headings.forEach((heading, index) => {
      heading.ariaSort = columns[index] !== sortedBy ? null : direction > 0 ? "ascending" : "descending";
    });
  }

  function sortBy(column) {
    direction = column === sortedBy ? -direction : column.kind === "number" || column === priority ? -1 : 1;
    sortedBy = column;
    sorted = [...rows].sort(order(column, direction));
    draw(0);
  }

  const headings = columns.map((column) =>
    element("th", { className: column.kind, onclick: () => sortBy(column) }, element("button", {}, column.title)));
  find("thead tr").append(...headings);
  find("input").oninput = find("select").onchange = () => draw(0);
  draw(0);
}

for (const [id, columns] of Object.entries(COLUMNS)) {
  if (data[id].length) table(document.getElementById(id), data[id], columns);
}
