"use strict";
// Labels come from users' files. They reach the page as text nodes, and Plotly through `plain`.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const number = (x) => (x === null ? "–" : String(Number(x.toPrecision(4))));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Fills a select with [value, text] pairs, and keeps its choice if that is still there. */
function offer(select, options, preferred = select.value) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  if (options.some(([value]) => String(value) === String(preferred))) select.value = preferred;
}

function plot(place, traces, layout) {
  const common = { height: 340, margin: { l: 60, r: 12, t: 34, b: 46 }, showlegend: false, font: { size: 12 } };
  // Plotly's own buttons include one that uploads the chart, so only these are offered.
  const modeBarButtons = [["toImage", "pan2d", "zoom2d", "resetScale2d"]];
  Plotly.react(place, traces, { ...common, ...layout }, { responsive: true, displaylogo: false, modeBarButtons });
}

for (const [id, tables] of Object.entries(data.tables)) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  tables.forEach(({ title, caption, head, rows }, n) => {
    if (caption && caption !== tables[n - 1]?.caption) byId(id).append(element("p", { className: "note" }, caption));
    const table = element("table", {}, row("th", head), ...rows.map((cells) => row("td", cells)));
    byId(id).append(element("h3", {}, title), element("div", { className: "scroll" }, rows.length ? table : ""));
  });
}
byId("title").append(data.title);
