const [EXACT, OWN, AGENT] = ["#555555", "#D55E00", "#0072B2"];
const chosen = () => data.conditions[byId("agent").value].agent;

/** A value's own hue, which fades to grey as its probability falls to that of a guess. */
function shade(value, chance, count) {
  const sure = count > 1 ? Math.max(0, (chance - 1 / count) / (1 - 1 / count)) : 1;
  const hue = count === 2 ? [205, 25][value] : (300 * value) / count;
  return `hsl(${Math.round(hue)}, ${Math.round(85 * sure)}%, ${Math.round(72 - (count > 2 && value % 2 ? 38 : 26) * sure)}%)`;
}

function drawMap() {
  const agent = chosen();
  const { x, y, share } = agent.maps[byId("encoder").value][byId("within").checked ? 1 : 2];
  const { name, labels } = agent.variables[byId("variable").value];
  const [values, chances] = agent.dots[byId("variable").value];
  const color = values.map((value, i) => shade(value, chances[i], labels.length));
  const text = values.map((value, i) => `${plain(name)}: ${plain(labels[value])}, with probability ${chances[i]}`);
  const keys = labels.length > 12 ? [] : labels.map((label, value) => (
    { x: [null], y: [null], mode: "markers", name: plain(label), marker: { color: shade(value, 1, labels.length) } }
  ));
  const dots = { x, y, text, mode: "markers", hoverinfo: "text", showlegend: false, marker: { color, size: 7, opacity: 0.8 } };
  plot(byId("map"), [dots, ...keys], {
    height: 440,
    showlegend: true,
    legend: { itemclick: false, itemdoubleclick: false },
    title: { text: share === null ? "φ does not vary" : `Two components hold ${Math.round(100 * share)}% of φ's variance`, font: { size: 13 } },
    xaxis: { title: { text: "First principal component" }, zeroline: false },
    yaxis: { title: { text: "Second" }, zeroline: false, scaleanchor: "x" },
  });
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

/** The first variable is the agent's cell. The others shade the cells that they belong to. */
function drawGrid(svg, variables, beliefs, side) {
  const floor = variables[0].cells;
  const [xs, ys] = [floor.map(([x]) => x), floor.map(([, y]) => -y)];
  const [left, top] = [Math.min(...xs), Math.min(...ys)];
  svg.setAttribute("viewBox", `${left - 0.55} ${top - 0.55} ${Math.max(...xs) - left + 1.1} ${Math.max(...ys) - top + 1.1}`);
  const tile = ([x, y], style) => shape("rect", { x: x - 0.5, y: -y - 0.5, width: 1, height: 1, "stroke-width": 0.02, ...style });
  const [tiles, marks] = [floor.map((cell) => tile(cell, { fill: "#fafafa", stroke: "#bbb" })), []];
  variables.forEach(({ name, cells }, v) => {
    const chances = new Map(beliefs[v].at.map((value, i) => [value, beliefs[v][side][i]]));
    const few = cells.length <= 2;
    cells.forEach((cell, value) => {
      const chance = chances.get(value) ?? 0;
      if (!cell || (chance < 0.005 && !few)) return;
      const [x, y] = [cell[0], -cell[1]];
      if (v === 0) {
        marks.push(shape("circle", { cx: x, cy: y, r: 0.19 * Math.sqrt(chance), fill: AGENT }, shape("title", {}, `${name}: ${chance}`)));
        return;
      }
      tiles.push(tile(cell, { fill: OWN, "fill-opacity": 0.75 * chance }));
      marks.push(shape("text", { x, y: y + 0.42 }, chance.toFixed(2)));
      if (few) marks.push(shape("text", { x, y: y - 0.25 }, name));
    });
  });
  svg.replaceChildren(...tiles, ...marks);
}

function drawBars(place, labels, { exact, own }, ownName) {
  const y = labels.map((_, i) => i);
  const bars = (x, name, color) => ({ type: "bar", orientation: "h", x, y, name, marker: { color }, hoverinfo: "x+name" });
  plot(place, [bars(exact, "Exact", EXACT), ...(own ? [bars(own, ownName, OWN)] : [])], {
    height: 320,
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1.12 },
    xaxis: { range: [0, 1], title: { text: "Probability" } },
    yaxis: { tickvals: y, ticktext: labels.map(plain), range: [Math.max(labels.length, 4) - 0.5, -0.5], automargin: true, zeroline: false },
  });
}

function drawStep() {
  const { variables, episode } = chosen();
  const t = Number(byId("step").value);
  const { action, observation, reward, end, beliefs, next } = episode[t];
  const ending = { terminal: " The episode ends.", cut: " The time limit cuts the episode." }[end] ?? "";
  const strong = (text) => element("b", {}, String(text));
  byId("event").replaceChildren(
    `Step ${t + 1} of ${episode.length}: action `, strong(action), ", then observation ", strong(observation),
    " and reward ", strong(reward), `.${ending}`,
  );
  [byId("back").disabled, byId("forward").disabled] = [t === 0, t === episode.length - 1];
  const grid = variables[0].cells.length > 0;
  for (const figure of document.querySelectorAll(".grid")) figure.hidden = !grid;
  byId("belief").hidden = grid;
  byId("grid-note").textContent =
    "Beliefs are those before the action, and a linear probe decodes them. " +
    (grid ? "The dot is the agent, and shading is the probability of what is hidden. " : "") +
    (next.own ? "" : "This agent has no predictor of outcomes.");
  if (grid) {
    drawGrid(byId("true-grid"), variables, beliefs, "exact");
    drawGrid(byId("decoded-grid"), variables, beliefs, "own");
  } else {
    drawBars(byId("belief-bars"), beliefs[0].at.map((state) => variables[0].labels[state]), beliefs[0], "Decoded");
  }
  drawBars(byId("outcome-bars"), next.labels, next, "Predicted");
}

function drawAgent() {
  const agent = chosen();
  byId("agent-note").textContent = agent.absent ?? `Seed ${agent.seed}, the lowest among the finished runs.`;
  byId("portrait").hidden = Boolean(agent.absent);
  if (agent.absent) return;
  offer(byId("encoder"), agent.maps.map(([role], n) => [n, role || "all that the policy reads"]));
  offer(byId("variable"), agent.variables.map(({ name }, n) => [n, name]), 1);
  Object.assign(byId("step"), { max: agent.episode.length - 1, value: 0 });
  drawMap();
  drawStep();
}

const [firstProblem] = data.problems[0];
offer(
  byId("agent"),
  data.conditions.map(({ problem, look }, n) => [n, `${problem}: ${data.looks[look].label}`]),
  data.conditions.findLastIndex(({ problem, agent }) => problem === firstProblem && !agent.absent),
);
byId("agent").onchange = drawAgent;
for (const id of ["encoder", "variable", "within"]) byId(id).onchange = drawMap;
byId("step").oninput = drawStep;
byId("back").onclick = () => (byId("step").stepDown(), drawStep());
byId("forward").onclick = () => (byId("step").stepUp(), drawStep());
drawAgent();
