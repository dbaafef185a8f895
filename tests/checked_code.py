"""Lists the code that fast paths stand in for. Run it to renew that list."""

import sys

from helpers import METHODS, SMALL, trainer

from crax.ops.checked import LISTING, Checked

TRACED = {name: [f"representation={name}"] for name in ("lstm", "lru", "attention")}
TRACED["normalised lru"] = ["representation=lru", "representation.layer_norm=true"]
TRACED["plain lru"] = ["representation=lru", "representation.layer_norm=false"]


def lines():
    codes = [trainer(*SMALL, *keys).rollout._act_quickly.code for keys in METHODS.values()]
    problems = ["env=pobax_t_maze"], ["env=gymnasium", "env.id=CartPole-v1"]
    codes += [trainer(*SMALL, *keys).rollout._act_quickly.code for keys in problems]
    codes += [trainer(*SMALL, *keys).topology.encoders[0]._code for keys in TRACED.values()]
    modules = [module for name, module in sys.modules.items() if name.startswith("crax.")]
    codes += [value for module in modules for value in vars(module).values() if isinstance(value, Checked)]
    for code in codes:
        code.is_listed()
    return sorted({line for code in codes for line in code.source.lines})


if __name__ == "__main__":
    LISTING.write_text("".join(f"{line}\n" for line in lines()))
