const MEANINGS = {
  belief_r2: "How well a held-out linear probe decodes the belief from φ.",
  hidden_r2: "How well a held-out linear probe decodes what is in doubt.",
  together: "Do different histories with equal beliefs lie together? 1: at one point. 0: as far apart as any.",
  apart: "The chance that a history with another belief lies further off than one with the same. Noise gets 0.5.",
  predictor_kl_error: "The error of the KL's own estimate, in nats.",
  predictor_kl: "The KL from the exact Pr(o, r | h, a) to the predictor's marginal, in nats.",
};
const titles = new Map(data.metrics);
const shown = data.looks.map((look) => {
  const box = element("input", { type: "checkbox", checked: true, onchange: drawCurves });
  const swatch = element("span", { className: "swatch" });
  Object.assign(swatch.style, { color: look.colour, borderTopStyle: look.dashes.length ? "dashed" : "solid" });
  byId("methods").append(element("label", {}, box, swatch, look.label));
  return box;
});

function tracesOf(condition, metric) {
  const look = data.looks[condition.look];
  const [curve, untrained] = [metric, `${metric}_untrained`].map(
    (name) => Object.hasOwn(condition.curves, name) && condition.curves[name],
  );
  if (!curve) return [];
  const { step: x, mean, se, n } = curve;
  const name = plain(look.name);
  const line = (y, style, more) => ({ x, y, mode: "lines", connectgaps: true, line: { color: look.colour, ...style }, ...more });
  const edge = (sign) => mean.map((m, i) => m + sign * 2 * (se[i] ?? 0));
  const quiet = { hoverinfo: "skip" };
  const single = ([seed, y]) =>
    line(y, { width: 0.7 }, { opacity: 0.4, name: `${name}, seed ${seed}`, hoverinfo: "x+y+name", meta: "seed" });
  const text = mean.map((m, i) => `${name}: ${number(m)}${se[i] === null ? "" : ` ± ${number(2 * se[i])}`} (n = ${n[i]})`);
  const dash = look.dashes.map((length) => `${2 * length}px`).join(",") || "solid";
  return [
    line(edge(-1), { width: 0 }, quiet),
    line(edge(1), { width: 0 }, { ...quiet, fill: "tonexty", fillcolor: `${look.colour}26` }),
    ...(byId("seeds").checked ? curve.seeds.map(single) : []),
    ...(untrained ? [line(untrained.mean, { width: 1, dash: "dot" }, quiet)] : []),
    line(mean, { width: 2, dash }, { name, text, hoverinfo: "text", meta: "mean", mode: x.length > 10 ? "lines" : "lines+markers" }),
  ];
}

function drawPanels(container, chosen, scale) {
  data.problems.forEach(([problem, headline, optimum], n) => {
    const metric = chosen || headline;
    const own = data.conditions.filter((each) => each.problem === problem && shown[each.look].checked);
    const band = { type: "rect", xref: "paper", x0: 0, x1: 1, layer: "below", fillcolor: "#ddd" };
    const best = metric === headline && optimum.length && optimum;
    plot(container.children[n], own.flatMap((condition) => tracesOf(condition, metric)), {
      title: { text: plain(problem), font: { size: 14 } },
      xaxis: { title: { text: "Environment steps" }, type: scale, zeroline: false, dtick: scale === "log" ? "D2" : null, tickformat: "~s" },
      yaxis: { title: { text: plain(titles.get(metric)) }, zeroline: false },
      hovermode: byId("seeds").checked ? "closest" : "x unified",
      hoverlabel: { namelength: -1 },
      uirevision: metric,
      shapes: best ? [{ ...band, y0: best[0], y1: best[1], line: { color: "#777", width: 1, dash: "dash" } }] : [],
    });
  });
}

function drawCurves() {
  drawPanels(byId("curves"), byId("metric").value, "linear");
  const measure = byId("measure").value;
  if (!measure) return;
  drawPanels(byId("measure-curves"), measure, "log");
  const [, meaning] = Object.entries(MEANINGS).find(([name]) => measure.startsWith(name));
  byId("meaning").textContent = meaning + (titles.has(`${measure}_untrained`) ? " Dotted: the same encoders, untrained." : "");
}

const headlines = [...new Set(data.problems.map(([, headline]) => headline))];
const offered = data.metrics.filter(([name, , measure]) => !measure || headlines.includes(name));
if (headlines.length > 1) offer(byId("metric"), [["", "As in the summary"], ...offered], "");
else offer(byId("metric"), offered, headlines[0]);
offer(byId("measure"), data.metrics.filter(([name, , measure]) => measure && !name.endsWith("_untrained")), "hidden_r2");
byId(byId("measure").value ? "unmeasured" : "measured").hidden = true;
for (const id of ["curves", "measure-curves"]) byId(id).append(...data.problems.map(() => element("div", {})));
for (const id of ["metric", "measure", "seeds"]) byId(id).onchange = drawCurves;
drawCurves();
