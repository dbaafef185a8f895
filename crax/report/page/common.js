"use strict";
// Labels come from users' files. They reach the page as text nodes, and Plotly through `plain`.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const count = (n) => n.toLocaleString("en");
const titled = (text) => ({ text, font: { size: 14 }, yref: "paper", y: 1, yanchor: "bottom", pad: { b: 8 } }); // below the buttons

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Fills a select with [value, text] pairs, and chooses the first preferred value that is among them. */
function offer(select, options, ...preferred) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.value = [...preferred, options[0]?.[0]].find((wish) => options.some(([value]) => value === wish));
}

/** After Back, a browser restores the controls later than it runs scripts, but before this. */
function onShow(draw) {
  addEventListener("pageshow", ({ persisted }) => persisted || draw());
}

/** A picture leaves the page's swatches behind, so it gets a legend and room for it. */
function download({ data, layout }) {
  const picture = layout.showlegend ? layout : { ...layout, showlegend: true, legend: { traceorder: "normal" } };
  const named = data.map((trace) => ({ ...trace, name: trace.label ?? trace.name }));
  Plotly.downloadImage({ data: named, layout: picture }, { width: 1000, height: 500, scale: 2, filename: "crax" });
}

function plot(place, traces, layout) {
  const common = { height: 340, margin: { l: 60, r: 12, t: 50, b: 46 }, showlegend: false, font: { size: 12 } };
  // A finger that drags means to scroll.
  const dragmode = matchMedia("(any-pointer: coarse)").matches ? false : "zoom";
  // Plotly's own buttons include one that uploads the chart, so only these are offered.
  const save = { name: "Download as a picture", icon: Plotly.Icons.camera, click: download };
  const modeBarButtons = [[save, "pan2d", "zoom2d", "resetScale2d"]];
  Plotly.react(place, traces, { ...common, dragmode, ...layout }, { responsive: true, displaylogo: false, modeBarButtons });
}
