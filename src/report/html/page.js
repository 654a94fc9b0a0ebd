"use strict";

const MOST_NAMES = 12;

function add(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

// For each role, a map from a place to its count of registers and their names.
function liveAt(data, point) {
  const roles = data.roles.map(() => new Map());
  for (const [start, end, registers, role, place, name] of data.values) {
    if (start > point) break;
    if (end <= point) continue;
    const group = roles[role].get(place) ?? { registers: 0, names: new Set() };
    group.registers += registers;
    group.names.add(name);
    roles[role].set(place, group);
  }
  return roles;
}

function describe(panel, title, data, point) {
  const load = data.loads[point];
  const [name, inlining, text] = data.places[data.at[point]];
  panel.replaceChildren();
  add(panel, "h3", `${load} ${data.unit}${load === 1 ? "" : "s"} live at ${name}`);
  add(panel, "p", `${title}, point ${point + 1} of ${data.loads.length} ${inlining}`);
  add(panel, "code", text);
  const table = add(panel, "table");
  liveAt(data, point).forEach((groups, role) => {
    if (groups.size === 0) return;
    const sorted = [...groups].sort((a, b) => b[1].registers - a[1].registers);
    const heading = add(table, "tr");
    add(heading, "th", sorted.reduce((sum, [, group]) => sum + group.registers, 0));
    add(heading, "th", data.roles[role]);
    for (const [place, { registers, names }] of sorted) {
      const [name, inlining, text] = data.places[place];
      const row = add(table, "tr");
      add(row, "td", registers);
      const cell = add(row, "td");
      add(cell, "span", `${name} ${inlining}`);
      add(cell, "code", text);
      add(cell, "small", [...names].slice(0, MOST_NAMES).join(" ") + (names.size > MOST_NAMES ? " …" : ""));
    }
  });
}

for (const figure of document.querySelectorAll("figure")) {
  const section = figure.closest("section");
  const area = figure.querySelector(".area");
  let parsed;
  const data = () => (parsed ??= JSON.parse(figure.querySelector("script").textContent));
  let chosen = null;

  const choose = (point) => {
    const count = data().loads.length;
    if (count === 0) return;
    chosen = Math.max(0, Math.min(count - 1, point));
    section.querySelector(".chosen")?.classList.remove("chosen");
    figure.classList.add("chosen");
    const x = area.x.baseVal.value + (area.width.baseVal.value * (chosen + 0.5)) / count;
    figure.querySelector(".cursor").setAttribute("transform", `translate(${x})`);
    describe(section.querySelector("aside"), figure.querySelector("figcaption").textContent, data(), chosen);
  };

  // A pixel can cover many points, and the plot shows the highest of them.
  figure.querySelector("svg").addEventListener("click", (event) => {
    const { left, width } = area.getBoundingClientRect();
    const { loads } = data();
    const at = (x) => Math.max(0, Math.min(loads.length - 1, Math.floor(((x - left) / width) * loads.length)));
    let best = at(event.clientX);
    for (let point = best; point < at(event.clientX + 1); point++) {
      if (loads[point] > loads[best]) best = point;
    }
    choose(best);
  });
  figure.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    choose((chosen ?? data().peak) + step);
  });
  if ("main" in figure.dataset) choose(data().peak);
}
