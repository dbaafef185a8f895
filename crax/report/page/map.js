const MOST_KEYS = 12; // in a legend. More values get a key that is drawn
const DOUBT = "hsl(0, 0%, 72%)";

/** Each value's [hue, lightness]. On a grid, the hue follows x and the lightness y, so that a dot's cell can be read off. */
function palette({ labels, cells }) {
  const share = (v, all) => (v - Math.min(...all)) / (Math.max(...all) - Math.min(...all) || 1);
  if (labels.length === 2) return [[205, 46], [25, 46]];
  if (!isPlace(cells)) return labels.map((_, value) => [(300 * value) / labels.length, value % 2 && labels.length <= MOST_KEYS ? 34 : 46]);
  const [xs, ys] = [0, 1].map((axis) => cells.map((cell) => cell[axis]));
  return cells.map(([x, y]) => [280 * share(x, xs), 22 + 48 * share(y, ys)]);
}

const isPlace = (cells) => cells.length > 2 && cells.every(Boolean);

/** A value's colour fades to grey as `sure` falls from 1 to 0. */
const shade = ([hue, light], sure = 1) => `hsl(${Math.round(hue)}, ${Math.round(85 * sure)}%, ${Math.round(72 + (light - 72) * sure)}%)`;

/** The key is a part of the chart, and so of its picture: the grid itself, a legend, or a strip of all values. */
function keyOf({ name, labels, cells }, colours) {
  const entry = (name, color) => ({ x: [null], y: [null], mode: "markers", name: plain(name), marker: { color, size: 9 } });
  if (!isPlace(cells) && labels.length <= MOST_KEYS) {
    return [[...labels.map((label, value) => entry(label, shade(colours[value]))), entry("in doubt", DOUBT)], {}];
  }
  const [x, y] = isPlace(cells) ? [0, 1].map((axis) => cells.map((cell) => cell[axis])) : [labels.map(() => 0), labels.map((_, n) => n)];
  const colorscale = colours.flatMap((colour, n) => [n, n + 1].map((edge) => [edge / colours.length, shade(colour)]));
  const key = {
    type: "heatmap", x, y, z: labels.map((_, n) => n), zmin: -0.5, zmax: labels.length - 0.5, colorscale, showscale: false,
    text: labels.map(plain), hoverinfo: "text", hoverongaps: false, xaxis: "x2", yaxis: "y2",
  };
  const every = Math.ceil(labels.length / MOST_KEYS);
  const ticks = y.filter((n) => n % every === 0);
  const quiet = { fixedrange: true, showgrid: false, zeroline: false, constrain: "domain", tickfont: { size: 10 } };
  const axes = isPlace(cells)
    ? {
        xaxis2: { ...quiet, domain: [0.77, 1], anchor: "y2", dtick: 1, title: { text: `${plain(name)}: x`, standoff: 4 } },
        yaxis2: { ...quiet, anchor: "x2", scaleanchor: "x2", dtick: 1, title: { text: "y", standoff: 2 } },
      }
    : {
        xaxis2: { ...quiet, domain: [0.77, 0.82], anchor: "y2", visible: false },
        yaxis2: { ...quiet, anchor: "x2", side: "right", tickvals: ticks, ticktext: ticks.map((n) => plain(labels[n])), automargin: true },
      };
  return [[key, entry("in doubt", DOUBT)], axes];
}

function drawMap() {
  const agent = chosen();
  const { x, y, share } = agent.maps[byId("encoder").selectedIndex][byId("within").checked ? 1 : 2];
  const variable = agent.variables[byId("variable").selectedIndex];
  const [values, chances] = agent.dots[byId("variable").selectedIndex];
  const [colours, guess] = [palette(variable), 1 / variable.labels.length];
  const color = values.map((value, i) => shade(colours[value], guess < 1 ? Math.max(0, (chances[i] - guess) / (1 - guess)) : 1));
  const text = values.map((value, i) => `${plain(variable.name)}: ${plain(variable.labels[value])}, with probability ${chances[i]}`);
  const dots = { x, y, text, mode: "markers", hoverinfo: "text", showlegend: false, marker: { color, size: 7, opacity: 0.8 } };
  const [key, axes] = keyOf(variable, colours);
  plot(byId("map"), [dots, ...key], {
    height: 440,
    showlegend: true,
    legend: { itemclick: false, itemdoubleclick: false, title: { text: plain(variable.name) }, orientation: "h", x: 0, y: -0.18, yanchor: "top" },
    title: titled(share === null ? "φ does not vary" : `These axes hold ${share}% of φ's variance`),
    xaxis: { title: { text: "First principal component" }, zeroline: false, domain: [0, axes.xaxis2 ? 0.66 : 1] },
    yaxis: { title: { text: "Second" }, zeroline: false, scaleanchor: "x" },
    ...axes,
  });
}
