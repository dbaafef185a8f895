const ROLES = { "": "all that the policy reads", rl: "rl, trained by the rewards", aux: "aux, trained by the auxiliary task" };
const chosen = () => data.conditions[byId("agent").value].agent;
// By name, so that they outlive an agent that lacks them.
const wishes = {};

function drawAgent() {
  const agent = chosen();
  byId("agent-note").textContent = agent.absent
    ? `Nothing to show: ${agent.absent}`
    : `Seed ${agent.seed}` + (agent.seeds > 1 ? `, one of ${agent.seeds}. It was picked by its number, whatever its score.` : ".");
  byId("portrait").hidden = Boolean(agent.absent);
  if (agent.absent) return;
  offer(byId("encoder"), agent.maps.map(([role]) => [role, Object.hasOwn(ROLES, role) ? ROLES[role] : role]), wishes.encoder);
  offer(byId("variable"), agent.variables.map(({ name }) => [name, name]), wishes.variable, agent.variables[1]?.name);
  Object.assign(byId("step"), { max: agent.episode.length - 1, value: 0 });
  drawMap();
  drawStep();
}

const firstShown = data.conditions.find(({ agent }) => !agent.absent)?.problem;
offer(
  byId("agent"),
  data.conditions.map(({ problem, look, agent }, n) => [n, `${problem}: ${data.looks[look].label}${agent.absent ? " (nothing to show)" : ""}`]),
  data.conditions.findLastIndex(({ problem, agent }) => problem === firstShown && !agent.absent),
);
byId("agent").onchange = drawAgent;
for (const id of ["encoder", "variable"]) byId(id).onchange = () => ((wishes[id] = byId(id).value), drawMap());
byId("within").onchange = drawMap;
byId("step").oninput = drawStep;
byId("back").onclick = () => (byId("step").stepDown(), drawStep());
byId("forward").onclick = () => (byId("step").stepUp(), drawStep());
onShow(drawAgent);
