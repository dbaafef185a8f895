"""The speed to beat: the same training, written the PureJaxRL way (one jit, seeds under vmap).

    pip install jax
    taskset -c 0 python jax_baseline.py heaven_hell craux --seeds 40 --steps 10240

Prints one JSON line. `--steps` is per seed; compilation is reported apart from the rate.
It shares no code with crax, so its learning curves are also a second opinion.
"""

import argparse
import json
import math
import select
import sys
import time
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from domains import DOMAINS, Tables
from jax.lax import scan, stop_gradient
from jax.nn import log_softmax, one_hot, relu, sigmoid

METHODS = ["belief", "react1", "react2", "react4", "gru", "raux", "craux"]
LANES, WINDOW, HIDDEN, LATENT, HORIZON = 8, 32, 64, 8, 100
AUX_LR, RAUX_WEIGHT = 0.01, 0.1
EPOCHS, CLIP = 1, 0.2  # more than one epoch is PPO


class Settings(NamedTuple):
    lr: float
    entropy: float
    entropy_decay: float  # the final weight as a fraction of the first
    gae_lambda: float
    value_weight: float
    value_scale: float


SETTINGS = {
    "heaven_hell": Settings(0.004, 0.02, 0.1, 0.95, 0.5, 1),
    "shopping": Settings(0.004, 0.3, 0.03, 0.6, 0.02, 10),
    "rock_sample": Settings(0.008, 0.3, 0.03, 0.6, 0.05, 1),
}


def linear(layer, x):
    return x @ layer[0] + layer[1]


def mlp(layers, *inputs):
    return linear(layers[1], relu(linear(layers[0], jnp.concatenate(inputs, -1))))


def gru_cell(gru, h, from_input):
    from_h = linear(gru["hidden"], h)
    reset, keep = jnp.split(sigmoid((from_input + from_h)[..., : 2 * HIDDEN]), 2, -1)
    new = jnp.tanh(from_input[..., 2 * HIDDEN :] + reset * from_h[..., 2 * HIDDEN :])
    return (1 - keep) * new + keep * h


def gru_window(gru, h, tokens, first):
    def step(h, inputs):
        h = gru_cell(gru, h * ~inputs[1][:, None], inputs[0])
        return h, h

    return scan(step, h, (linear(gru["input"], tokens), first))[1]


def heads(rl, features):
    hidden = relu(linear(rl["trunk"], features))
    return linear(rl["policy"], hidden[..., :HIDDEN]), linear(rl["value"], hidden[..., HIDDEN:])[..., 0]


def adam(params, grads, moments, lr, count):
    norm = jnp.sqrt(sum((g**2).sum() for g in jax.tree.leaves(grads)) + 1e-12)
    grads = jax.tree.map(lambda g: g * jnp.minimum(1, 1 / norm), grads)
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, moments[0], grads)
    square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, moments[1], grads)

    def descend(p, m, v):
        return p - lr * m / (1 - 0.9**count) / (jnp.sqrt(v / (1 - 0.999**count)) + 1e-8)

    return jax.tree.map(descend, params, mean, square), (mean, square)


class Trainer:
    """Trains one seed; `jax.vmap(trainer.train)` trains many."""

    def __init__(self, tables: Tables, method: str, settings: Settings, updates: int, points: int):
        self.method, self.settings, self.updates, self.points = method, settings, updates, points
        self.discount = tables.discount
        self.actions, self.states, self.observations = tables.emission.shape
        values, classes = np.unique(tables.reward, return_inverse=True)
        self.rewards, self.reward_scale = len(values), abs(values).max()
        self.reward_class = jnp.asarray(classes.reshape(tables.reward.shape))
        self.env = Tables(*map(jnp.asarray, tables))
        self.emission_cdf = self.env.emission.cumsum(-1)
        self.likelihood = self.env.emission.transpose(0, 2, 1)
        self.starts = jnp.nonzero(self.env.start)[0]
        self.tokens = self.actions + self.observations + 1
        self.start_token = one_hot(self.tokens - 1, self.tokens)
        self.recurrent = method in ("gru", "raux", "craux")
        self.memory = int(method[-1]) if method.startswith("react") else 0
        self.width = HIDDEN if self.recurrent else self.memory * self.tokens or self.states

    def init(self, key):
        keys = iter(jax.random.split(key, 16))

        def layer(inputs, outputs, gain=1.0, active=None):
            weight = jax.random.normal(next(keys), (inputs, outputs))
            return weight * gain / math.sqrt(active or inputs), jnp.zeros(outputs)

        def gru():
            return {"input": layer(self.tokens, 3 * HIDDEN, active=2), "hidden": layer(HIDDEN, 3 * HIDDEN)}

        features = self.width * (2 if self.method == "craux" else 1)
        active = None if self.recurrent else 8 if self.memory else 1
        rl = {
            "trunk": layer(features, 2 * HIDDEN, 1.4, active),
            "policy": layer(HIDDEN, self.actions, 0.01),
            "value": layer(HIDDEN, 1),
        }
        aux = {}
        if self.recurrent:
            rl["gru"] = gru()
        if self.method == "craux":
            aux["gru"] = gru()
        if self.method in ("raux", "craux"):
            context, outcome = HIDDEN + self.actions, self.observations + self.rewards
            aux["infer"] = layer(context + outcome, HIDDEN), layer(HIDDEN, 2 * LATENT, 0.1)
            aux["generate"] = layer(context + LATENT, HIDDEN, 1.4), layer(HIDDEN, outcome)
        return {"rl": rl, "aux": aux}

    def encode(self, params, lanes):
        ongoing, token = (lanes["t"] > 0)[:, None], lanes["token"]
        states = dict(lanes["h"])
        for part in states:
            if "gru" in params[part]:
                gru = params[part]["gru"]
                states[part] = gru_cell(gru, states[part] * ongoing, linear(gru["input"], token))
        if self.memory:
            states["rl"] = jnp.concatenate([token, (states["rl"] * ongoing)[:, : -self.tokens]], -1)
        return states

    @staticmethod
    def features(states):
        if "aux" not in states:
            return states["rl"]
        return jnp.concatenate([states["rl"], stop_gradient(states["aux"])], -1)

    def filter_belief(self, belief, action, observation):
        def predict(b, a):
            return jnp.zeros(self.states).at[self.env.successor[:, a]].add(b * ~self.env.terminal[:, a])

        joint = jax.vmap(predict)(belief, action) * self.likelihood[action, observation]
        return joint / jnp.maximum(joint.sum(-1, keepdims=True), 1e-30)

    def draw_starts(self, key, shape):
        return self.starts[jax.random.randint(key, shape, 0, len(self.starts))]

    def collect(self, params, lanes, key):
        def step(lanes, noise):
            gumbel, uniform, restart = noise
            states, s, t = self.encode(params, lanes), lanes["s"], lanes["t"]
            a = jnp.argmax(heads(params["rl"], self.features(states))[0] + gumbel, -1)
            terminal, reward = self.env.terminal[s, a], self.env.reward[s, a]
            s2 = jnp.where(terminal, restart, self.env.successor[s, a])
            o = jnp.minimum((self.emission_cdf[a, s2] <= uniform[:, None]).sum(-1), self.observations - 1)
            end = terminal | (t == HORIZON - 1)
            gain = lanes["gain"] + self.discount**t * reward
            record = {
                "token": lanes["token"], "first": t == 0, "a": a, "o": o, "terminal": terminal, "end": end,
                "reward": reward / self.reward_scale, "class": self.reward_class[s, a], "gain": gain * end,
            }  # fmt: skip
            if not self.recurrent:
                record["features"] = states["rl"]
            if self.method == "belief":
                states["rl"] = jnp.where(end[:, None], self.env.start, self.filter_belief(states["rl"], a, o))
            token = one_hot(a, self.tokens) + one_hot(self.actions + o, self.tokens)
            return {
                "s": jnp.where(end, restart, s2), "t": (t + 1) * ~end, "gain": gain * ~end, "h": states,
                "token": jnp.where(end[:, None], self.start_token, token),
            }, record  # fmt: skip

        keys, shape = jax.random.split(key, 3), (WINDOW, LANES)
        gumbel = jax.random.gumbel(keys[0], (*shape, self.actions))
        return scan(
            step, lanes, (gumbel, jax.random.uniform(keys[1], shape), self.draw_starts(keys[2], shape))
        )

    def negative_elbo(self, aux, x, window, key):
        a, o = one_hot(window["a"], self.actions), one_hot(window["o"], self.observations)
        r = one_hot(window["class"], self.rewards)
        mean, log_var = jnp.split(mlp(aux["infer"], x, a, o, r), 2, -1)
        z = mean + jnp.exp(log_var / 2) * jax.random.normal(key, mean.shape)
        o_logits, r_logits = jnp.split(mlp(aux["generate"], x, a, z), [self.observations], -1)
        kl = (mean**2 + jnp.exp(log_var) - 1 - log_var).sum(-1) / 2
        return (kl - (log_softmax(o_logits) * o).sum(-1) - (log_softmax(r_logits) * r).sum(-1)).mean()

    def loss(self, params, initial, window, last_value, progress, key, acted):
        """`acted` is what the first epoch returns beside its loss, and None in that epoch."""
        cfg = self.settings
        if self.recurrent:
            states = {
                p: gru_window(params[p]["gru"], h, window["token"], window["first"])
                for p, h in initial.items()
            }
        else:
            states = {"rl": window["features"]}
        logits, value = heads(params["rl"], self.features(states))
        log_pi, value = log_softmax(logits), cfg.value_scale * value
        fixed = stop_gradient(value)
        # A time limit bootstraps from the last value seen, which spares one encoder step.
        following = jnp.where(
            window["end"], fixed * ~window["terminal"], jnp.concatenate([fixed[1:], last_value[None]])
        )

        def accumulate(later, inputs):
            advantage = inputs[0] + self.discount * cfg.gae_lambda * later * ~inputs[1]
            return advantage, advantage

        errors = window["reward"] + self.discount * following - fixed
        advantage = scan(accumulate, jnp.zeros(LANES), (errors, window["end"]), reverse=True)[1]
        taken = (log_pi * one_hot(window["a"], self.actions)).sum(-1)
        old, advantage, target = acted = acted or (stop_gradient(taken), advantage, advantage + fixed)
        ratio = jnp.exp(taken - old)
        clipped = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * advantage)
        total = -(clipped if EPOCHS > 1 else advantage * taken).mean()
        total += cfg.value_weight * ((value - target) ** 2).mean()
        total += cfg.entropy * cfg.entropy_decay**progress * (jnp.exp(log_pi) * log_pi).sum(-1).mean()
        if self.method == "raux":
            total += RAUX_WEIGHT * self.negative_elbo(params["aux"], states["rl"], window, key)
        if self.method == "craux":
            total += self.negative_elbo(params["aux"], states["aux"], window, key)
        return total, acted

    def update(self, carry, key):
        params, moments, lanes, count = carry
        progress, (collect_key, latent_key) = count / self.updates, jax.random.split(key)
        after, window = self.collect(params, lanes, collect_key)
        last_value = (
            self.settings.value_scale * heads(params["rl"], self.features(self.encode(params, after)))[1]
        )
        params, moments, acted = dict(params), dict(moments), None
        for epoch, own_key in enumerate(jax.random.split(latent_key, EPOCHS)):
            gradient = jax.grad(self.loss, has_aux=True)
            grads, acted = gradient(params, lanes["h"], window, last_value, progress, own_key, acted)
            for part, lr in (("rl", self.settings.lr), ("aux", AUX_LR)):
                params[part], moments[part] = adam(
                    params[part], grads[part], moments[part], lr * (1 - progress), EPOCHS * count + epoch + 1
                )
        return (params, moments, after, count + 1), jnp.stack([window["gain"].sum(), window["end"].sum()])

    def train(self, key):
        """The mean discounted return of the episodes that ended in each of `points` spans."""
        init_key, start_key, key = jax.random.split(key, 3)
        params = self.init(init_key)
        moments = {part: (jax.tree.map(jnp.zeros_like, p),) * 2 for part, p in params.items()}
        states = {
            "rl": jnp.tile(self.env.start if self.method == "belief" else jnp.zeros(self.width), (LANES, 1))
        }
        if self.method == "craux":
            states["aux"] = jnp.zeros((LANES, HIDDEN))
        lanes = {
            "s": self.draw_starts(start_key, (LANES,)), "t": jnp.zeros(LANES, int), "gain": jnp.zeros(LANES),
            "h": states, "token": jnp.tile(self.start_token, (LANES, 1)),
        }  # fmt: skip
        totals = scan(self.update, (params, moments, lanes, 0.0), jax.random.split(key, self.updates))[1]
        gain, episodes = totals.reshape(self.points, -1, 2).sum(1).T
        return gain / jnp.maximum(episodes, 1)


def main() -> None:
    global LANES, WINDOW, HIDDEN, EPOCHS
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("env", choices=DOMAINS)
    parser.add_argument("method", choices=METHODS)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--steps", type=int, default=10_240)
    parser.add_argument("--points", type=int, default=1)
    parser.add_argument("--lanes", type=int, default=LANES)
    parser.add_argument("--window", type=int, default=WINDOW)
    parser.add_argument("--width", type=int, default=HIDDEN)
    parser.add_argument("--epochs", type=int, default=EPOCHS, help="more than 1 is PPO")
    parser.add_argument("--size", type=int, help="of HeavenHell or Shopping")
    parser.add_argument("--repeat", action="store_true", help="train again and again, until the input ends")
    args = parser.parse_args()
    LANES, WINDOW, HIDDEN, EPOCHS = args.lanes, args.window, args.width, args.epochs
    tables = DOMAINS[args.env](args.size) if args.size else DOMAINS[args.env]()

    updates = args.steps // (LANES * WINDOW * args.points) * args.points
    trainer = Trainer(tables, args.method, SETTINGS[args.env], updates, args.points)
    keys = jax.random.split(jax.random.key(0), args.seeds)
    began = time.perf_counter()
    train = jax.jit(jax.vmap(trainer.train)).lower(keys).compile()
    compiled = time.perf_counter()
    train(keys).block_until_ready()  # the first call also pays for its memory
    if args.repeat:
        print("timing", flush=True)
    warm = time.perf_counter()
    curves, runs = np.asarray(train(keys)), 1
    while args.repeat and not select.select([sys.stdin], [], [], 0)[0]:
        curves, runs = np.asarray(train(keys)), runs + 1
    seconds = (time.perf_counter() - warm) / runs
    report = {
        "env": args.env,
        "method": args.method,
        "steps_per_second": round(args.seeds * updates * LANES * WINDOW / seconds),
        "compile_seconds": round(compiled - began, 1),
        "discounted_return": [round(float(mean), 3) for mean in curves.mean(0)],
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
