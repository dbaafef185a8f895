const [EXACT, OWN, AGENT] = ["#555555", "#D55E00", "#0072B2"];

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

/** The value that a variable's one cell stands for, such as a rock's "good". Others say in which cell they are. */
const onlyValue = ({ labels, cells }) => (cells.filter(Boolean).length === 1 && cells.length > 1 ? labels[cells.findIndex(Boolean)] : null);

/** The first variable is the agent's cell. The others shade the cells that they belong to. */
function drawGrid(svg, { variables, landmarks }, beliefs, side) {
  const floor = variables[0].cells;
  const [xs, ys] = [0, 1].map((axis) => [...new Set(floor.map((cell) => cell[axis]))]);
  const [left, bottom, top] = [Math.min(...xs), Math.min(...ys), Math.max(...ys)];
  svg.setAttribute("viewBox", `${left - 1.15} ${-top - 0.55} ${xs.length + 0.7} ${ys.length + 0.45}`);
  const tile = ([x, y], style) => shape("rect", { x: x - 0.5, y: -y - 0.5, width: 1, height: 1, "stroke-width": 0.02, ...style });
  const write = ([x, y], above, kind, text) => shape("text", { x, y: -y - above, class: kind }, text);
  const tiles = floor.map((cell) => tile(cell, { fill: "#fafafa", stroke: "#bbb" }));
  const marks = [
    ...xs.map((x) => write([x, bottom], -0.75, "coordinate", `x = ${x}`)),
    ...ys.map((y) => write([left - 0.82, y], -0.07, "coordinate", `y = ${y}`)),
  ];
  const names = new Map();
  const name = (cell, text) => names.set(String(cell), [cell, [...(names.get(String(cell))?.[1] ?? []), text]]);
  for (const [text, cell] of landmarks) name(cell, text);
  variables.forEach((variable, v) => {
    const { cells } = variable;
    const known = beliefs[v][side];
    const chances = new Map(known ? beliefs[v].at.map((value, i) => [value, known[i]]) : []);
    const few = cells.length <= 2;
    cells.forEach((cell, value) => {
      const chance = chances.get(value) ?? 0;
      if (cell && few && v > 0) name(cell, variable.name);
      if (!cell || !known || (!chance && !few)) return;
      if (v === 0) {
        const dot = { cx: cell[0], cy: -cell[1], r: 0.19 * Math.sqrt(chance), fill: AGENT };
        marks.push(shape("circle", dot, shape("title", {}, `${variable.name}: ${chance}`)));
        return;
      }
      tiles.push(tile(cell, { fill: OWN, "fill-opacity": 0.75 * chance }));
      marks.push(write(cell, -0.42, "chance", `${onlyValue(variable) ?? ""} ${chance.toFixed(2)}`.trim()));
    });
  });
  for (const [cell, texts] of names.values()) marks.push(write(cell, 0.27, "name", texts.join(", ")));
  svg.replaceChildren(...tiles, ...marks);
}

function gridNote([, ...hidden]) {
  const meanings = hidden.map((own) => (onlyValue(own) ? `what the cell holds is ${onlyValue(own)}` : `“${own.name}” is in that cell`));
  return `The dot is the agent. A cell's number and shading are the probability that ${[...new Set(meanings)].join(", or that ")}. `;
}

function drawBars(place, { labels, exact, own, happened }, ownName) {
  const y = labels.map((_, i) => i);
  const bars = (x, name, color) => ({ type: "bar", orientation: "h", x, y, name, marker: { color }, hovertext: x.map(String), hoverinfo: "text+name" });
  const ticktext = labels.map((label, i) => (i === happened ? `<b>▸ ${plain(label)}</b>` : plain(label)));
  plot(place, [bars(exact, "Exact", EXACT), ...(own ? [bars(own, ownName, OWN)] : [])], {
    showlegend: true,
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    xaxis: { range: [0, 1], title: { text: "Probability" } },
    yaxis: { tickvals: y, ticktext, range: [Math.max(labels.length, 4) - 0.5, -0.5], automargin: true, zeroline: false },
  });
}

function drawStep() {
  const agent = chosen();
  const { variables, episode } = agent;
  const t = Number(byId("step").value);
  const { action, observation, reward, end, beliefs, next } = episode[t];
  const last = t === episode.length - 1;
  const ending = { terminal: " The episode ends.", cut: " The time limit cuts the episode." }[end] ?? (last ? " The episode goes on, but the page stops here." : "");
  const strong = (text) => element("b", {}, text);
  const seen = observation === null ? [] : ["observation ", strong(observation), " and "];
  byId("event").replaceChildren(`Step ${t + 1} of ${episode.length}: action `, strong(action), ", then ", ...seen, "reward ", strong(reward), `.${ending}`);
  // A button that is really disabled would drop the keyboard's focus.
  [byId("back").ariaDisabled, byId("forward").ariaDisabled] = [t === 0, last];
  const grid = variables[0].cells.length > 0;
  for (const figure of document.querySelectorAll(".grid")) figure.hidden = !grid;
  byId("belief").hidden = grid;
  byId("undecoded").hidden = Boolean(beliefs[0].own);
  byId("grid-note").textContent =
    "Beliefs are those before the action. A linear probe, fitted on other episodes, decodes them from φ. " +
    (grid ? gridNote(variables) : "") +
    "The sign ▸ marks what did follow. " +
    (next.own ? "" : "This agent has no predictor of that.");
  if (grid) {
    drawGrid(byId("true-grid"), agent, beliefs, "exact");
    drawGrid(byId("decoded-grid"), agent, beliefs, "own");
  } else {
    drawBars(byId("belief-bars"), beliefs[0], "Decoded");
  }
  drawBars(byId("outcome-bars"), next, "Predicted");
}
