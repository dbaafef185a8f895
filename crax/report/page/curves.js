const MEANINGS = {
  belief_r2: "How well a linear probe decodes the belief from φ, on histories that it was not fitted on. 1 is perfect.",
  state_r2: "How well a linear probe decodes the hidden state, on episodes that it was not fitted on. Even the exact belief scores below 1 while the state is in doubt.",
  hidden_r2: "How well a linear probe decodes what is in doubt, on histories that it was not fitted on. 1 is perfect.",
  together: "Do different histories with equal beliefs lie together? 1: at one point. 0: as far apart as any.",
  apart: "The chance that a history with another belief lies further off than one with the same. Noise gets 0.5.",
  predictor_kl_error: "The error of the KL's own estimate, in nats.",
  predictor_kl: "How far the prediction of the next observation and reward is from the exact one, in nats. 0 is perfect.",
};
const STOPS = { failed: "x-thin", unfinished: "line-ns" };
const titles = new Map(data.metrics);
const switches = [...document.querySelectorAll(".methods input")];

function tracesOf(condition, metric) {
  const look = data.looks[condition.look];
  const [curve, untrained] = [metric, `${metric}_untrained`].map(
    (name) => Object.hasOwn(condition.curves, name) && condition.curves[name],
  );
  const { step: x, mean, error, n } = curve;
  const [name, color] = [plain(look.name), look.colour];
  // Each value names its own step, as methods may be logged at different ones.
  const told = (who, steps, values) => ({
    hovertemplate: "%{text}<extra></extra>",
    text: steps.map((step, i) => `${who}: ${values[i]} at step ${count(step)}`),
  });
  const line = (y, style, more) => ({ x, y, mode: "lines", connectgaps: true, showlegend: false, line: { color, ...style }, ...more });
  const edge = (sign) => mean.map((m, i) => m + sign * (error[i] ?? 0));
  const single = ([seed, y]) =>
    line(y, { width: 0.7 }, { opacity: 0.4, name: `${name}, seed ${seed}`, meta: "seed", ...told(`${name}, seed ${seed}`, x, y) });
  const stop = ([seed, status, reached]) => {
    const at = Math.max(0, x.findLastIndex((step) => step <= reached));
    const marker = { symbol: STOPS[status], size: 9, line: { color, width: 2 } };
    const hover = byId("seeds").checked ? told(`${name}, seed ${seed}`, [reached], [status]) : { hoverinfo: "skip" };
    return { x: [x[at]], y: [mean[at]], mode: "markers", marker, showlegend: false, cliponaxis: false, meta: status, ...hover };
  };
  const before = ({ step, mean }) => ({
    x: step, y: mean, mode: "markers", marker: { color, symbol: "circle-open" }, name: `${name}, untrained`, meta: "untrained",
    ...told(`${name}, untrained`, step, mean),
  });
  const values = mean.map((m, i) => `${m}${error[i] === null ? "" : ` ± ${error[i]}`} (n = ${n[i]})`);
  const dash = look.dashes.map((length) => `${2 * length}px`).join(",") || "solid";
  return [
    line(edge(-1), { width: 0 }, { hoverinfo: "skip" }),
    line(edge(1), { width: 0 }, { hoverinfo: "skip", fill: "tonexty", fillcolor: `${color}26` }),
    ...(byId("seeds").checked ? curve.seeds.map(single) : []),
    ...(untrained ? [before(untrained)] : []),
    line(mean, { width: 2, dash }, {
      name, label: plain(look.label), meta: "mean", showlegend: true, mode: x.length > 10 ? "lines" : "lines+markers",
      ...told(name, x, values),
    }),
    ...condition.stops.map(stop),
  ];
}

/** A dashed line at its lower bound, and a band up to the upper one. */
function optimumOf([low, high]) {
  const across = { xref: "paper", x0: 0, x1: 1, y0: low, layer: "below" };
  return {
    shapes: [
      { ...across, type: "rect", y1: high, fillcolor: "#ddd", line: { width: 0 } },
      { ...across, type: "line", y1: low, line: { color: "#777", width: 1, dash: "dash" } },
    ],
    annotations: [{ text: "optimum", xref: "paper", x: 0, y: low, yanchor: "bottom", showarrow: false, font: { color: "#595959" } }],
  };
}

function drawPanels(container, chosen, scale) {
  data.problems.forEach(([problem, headline, optimum], n) => {
    const [metric, [chart, notice]] = [chosen || headline, container.children[n].children];
    const logged = data.conditions.filter((each) => each.problem === problem && Object.hasOwn(each.curves, metric));
    const own = logged.filter(({ look }) => switches[look].checked);
    [chart.hidden, notice.hidden] = [!own.length, own.length > 0];
    if (!own.length) {
      const why = logged.length ? "Its methods are switched off." : `No run has a value for “${titles.get(metric) ?? metric}”.`;
      notice.replaceChildren(element("b", {}, problem), why);
      return;
    }
    plot(chart, own.flatMap((condition) => tracesOf(condition, metric)), {
      title: titled(plain(problem)),
      // The zoom on the steps outlives a change of metric. That on the values would make no sense for another.
      uirevision: true,
      xaxis: { title: { text: "Environment steps" }, type: scale, zeroline: false, dtick: scale === "log" ? "D2" : null, tickformat: "~s", hoverformat: ",d" },
      yaxis: { title: { text: plain(titles.get(metric)) }, zeroline: false, automargin: true, uirevision: metric },
      hovermode: byId("seeds").checked ? "closest" : "x unified",
      ...(metric === headline && optimum.length ? optimumOf(optimum) : {}),
    });
  });
}

function drawCurves() {
  // The first row of switches rules, and the others follow it.
  for (const box of switches) box.checked = switches[box.value].checked;
  drawPanels(byId("curves"), byId("metric").value, "linear");
  const measure = byId("measure")?.value;
  if (!measure) return;
  drawPanels(byId("measure-curves"), measure, "log");
  const [, meaning] = Object.entries(MEANINGS).find(([name]) => measure.startsWith(name));
  byId("meaning").textContent = meaning + (titles.has(`${measure}_untrained`) ? " Open circles: the same encoders, untrained." : "");
}

const headlines = [...new Set(data.problems.map(([, headline]) => headline))];
const offered = data.metrics.filter(([name, , measure]) => !measure || headlines.includes(name));
offer(byId("metric"), headlines.length === 1 && titles.has(headlines[0]) ? offered : [["", "As in the ranking"], ...offered], "", headlines[0]);
if (byId("measure")) offer(byId("measure"), data.metrics.filter(([name, , measure]) => measure && !name.endsWith("_untrained")), "hidden_r2");
for (const panels of document.querySelectorAll("#curves, #measure-curves")) {
  const panel = () => element("div", {}, element("div", { className: "chart" }), element("p", { className: "empty" }));
  panels.append(...data.problems.map(panel));
}
for (const control of document.querySelectorAll("#metric, #measure, #seeds")) control.onchange = drawCurves;
for (const box of switches) box.onchange = () => ((switches[box.value].checked = box.checked), drawCurves());
onShow(drawCurves);
