import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from conftest import SHARED_POMDPS

from crax.envs.pomdp_file import pomdp_file, tokens
from crax.errors import CraxError
from crax.planning import random_policy, repeated_actions

DOOR = """\
# Which door? Écoutez bien.
discount: 0.9
values: reward
states: left right
actions: listen open
observations: quiet loud
start: 0.25 0.75
T: listen identity
T: open : * reset
O: *
0.8 0.2  # a comment inside a matrix
0.4 0.6
R: listen : * : * : * -1
R: open : right : * : loud 5e0
"""
CAUSES = {"syntax": "expected", "missing_header": "header is missing", "row_sum": "sums to"}


@pytest.fixture
def read(tmp_path):
    def read(text, name="door.pomdp"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return pomdp_file(str(tmp_path / name))

    return read


def dense(model):
    """Probabilities and rewards: [actions, states, next states, observations] each."""
    tables = np.zeros((2, model.n_actions, model.n_states, model.n_states, model.n_observations))
    state, action = np.divmod(model.row, model.n_actions)
    tables[:, action, state, model.successor, model.observation] = model.probability, model.reward
    return tables


def assert_well_formed(model):
    cell = (model.row * model.n_states + model.successor) * model.n_observations + model.observation
    assert (np.diff(cell) > 0).all()
    assert (model.probability > 0).all()
    assert np.isfinite(model.reward).all()
    np.testing.assert_allclose(dense(model)[0].sum(axis=(2, 3)), 1)
    assert model.start.sum() == pytest.approx(1)


def first_step_entropy(model):
    chance = (
        model.probability * model.start[model.row // model.n_actions] * ~model.terminal.ravel()[model.row]
    )
    if not chance.any():
        return None
    seen = np.bincount(model.observation, chance) / chance.sum()
    return -seen[seen > 0] @ np.log(seen[seen > 0])


def test_public_files_give_their_expected_values(expected):
    for name, facts in expected.items():
        path = str(SHARED_POMDPS / "files" / name)
        if not facts["valid"]:
            where = re.escape(name) + (f", line {facts['line']}" if facts["line"] else "")
            with pytest.raises(CraxError, match=f"{where}: .*{CAUSES[facts['cause']]}"):
                pomdp_file(path)
            continue
        model = pomdp_file(path)
        random = random_policy(model, 100)
        found = {
            **{key: getattr(model, key) for key in ("n_states", "n_actions", "n_observations", "discount")},
            "has_reset": bool(model.terminal.any()),
            "random_return_100": random.total_return,
            "random_discounted_return_100": random.discounted_return,
            "random_episode_length_100": random.episode_length,
            "repeat_action_discounted_return_100": [
                v.discounted_return for v in repeated_actions(model, 100)
            ],
            "observation_entropy_first_step": first_step_entropy(model),
        }
        for key, value in found.items():
            assert value == pytest.approx(facts[key], 1e-6, 1e-6), (name, key)


def test_a_small_file_cell_by_cell(read):
    model = read(DOOR, "door.v2.pomdp")
    assert (model.name, model.discount) == ("door.v2", 0.9)
    assert model.terminal.tolist() == [[False, True], [False, True]]
    probability, reward = dense(model)
    np.testing.assert_allclose(probability[0], [[[0.8, 0.2], [0, 0]], [[0, 0], [0.4, 0.6]]])
    np.testing.assert_allclose(probability[1], [[[0.2, 0.05], [0.3, 0.45]]] * 2)
    assert reward[1].tolist() == [[[0, 0], [0, 0]], [[0, 5], [0, 5]]]


@pytest.mark.parametrize(
    "text",
    [
        DOOR.replace("\n", "\r\n"),
        DOOR.replace("\n", "\r"),
        "\ufeff" + DOOR,
        DOOR.replace(" ", "\t"),
        DOOR.rstrip(),
        DOOR.replace(" : ", ":").replace(": ", ":").replace("* ", "*"),
        re.sub("#.*", "", DOOR).replace("\n", " "),
        re.sub("#.*", "", DOOR).replace(" ", "\n"),
        DOOR.replace("0.8 0.2", ".8 +2.E-1").replace("reward", "rewards"),
        DOOR.replace("open : right", "1 : 1"),
        DOOR.replace("reward", "cost").replace("* -1", "* 1").replace("5e0", "-5"),
    ],
    ids=range(11),
)
def test_spelling_changes_nothing(read, text):
    np.testing.assert_array_equal(dense(read(text, "forêt noire.pomdp")), dense(read(DOOR)))


@pytest.mark.parametrize(
    ("statement", "start"),
    [
        ("", [0.5, 0.5]),
        ("start: uniform", [0.5, 0.5]),
        ("start: right", [0, 1]),
        ("start: 0", [1, 0]),
        ("start: 0 1", [0, 1]),
        ("start: left right", [0.5, 0.5]),
        ("start include: 0 left", [1, 0]),
        ("start exclude: left", [0, 1]),
        ("start: 0.499995 0.499995", [0.5, 0.5]),
    ],
)
def test_start(read, statement, start):
    assert read(DOOR.replace("start: 0.25 0.75", statement)).start.tolist() == pytest.approx(start)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("discount: 0.9", "", "pomdp: the header is missing 'discount:'"),
        (DOOR, "", "pomdp: the header is missing 'discount:', 'values:'"),
        ("discount: 0.9", "discont: 0.9", "line 2: expected a header item .* found 'discont'"),
        ("discount: 0.9", "discount: 1.5", "line 2: '1.5' is out of range"),
        ("discount: 0.9", "discount: 0,9", "line 2: expected a number, found '0,9'"),
        ("values: reward", "values: gain", "line 3: expected 'reward' or 'cost'"),
        ("values: reward", "discount: 1", "line 3: 'discount:' is given twice"),
        ("left right", "left left", "line 4: duplicate state name 'left'"),
        ("left right", "L R", "line 4: 'R' is a reserved word"),
        ("left right", "0", "line 4: 0 is out of range"),
        ("start: 0.25 0.75", "horizon: 5", "line 7: expected 'T:'.* found 'horizon'"),
        ("start: 0.25 0.75", "start: 0.25 0.7", "line 7: the start sums to 0.95"),
        ("start: 0.25 0.75", "start: 2", "line 7: state '2' is out of range"),
        ("start: 0.25 0.75", "start exclude: *", "line 7: the start excludes every state"),
        ("T: open", "start: left T: open", "line 9: 'start' may be given only once"),
        ("T: listen identity", "", "pomdp: the row 'T: listen : left' sums to 0, not 1: no statement"),
        ("T: listen identity", "T: listen reset", "line 8: expected a number, found 'reset'"),
        ("T: open", "T: Open", "line 9: unknown action 'Open'"),
        ("T: open", "T: -1", "line 9: expected the action's name"),
        ("T: open", "T: " + "9" * 5000, "line 9: action '9+' is out of range"),
        ("0.4 0.6", "0.4 0.5", "line 12: the row 'O: listen : right' sums to 0.9"),
        ("0.4 0.6", "0 0", "line 12: the row 'O: listen : right' sums to 0"),
        ("0.4 0.6", "1.4 -0.4", "line 12: '1.4' is out of range"),
        ("0.4 0.6", "0.4", "line 13: too few numbers: expected 4, found 3"),
        ("0.4 0.6", "0.4 0.6\n0", "line 13: too many numbers"),
        ("0.4 0.6", "0.4 0.6\nOO: listen : left : right 1 1", "line 13: the row 'OO: listen : left : right'"),
        ("* -1", "* : -1", "line 13: expected a number, found ':'"),
        ("* -1", "* -1 -1", "line 13: too many numbers"),
        ("* -1", "* nan", "line 13: expected a number"),
        ("* -1", "* 1e999", "line 13: '1e999' is out of range"),
        ("listen : * : * : * -1", "listen -1", "line 13: expected ':' and a state"),
        ("listen : * : * : * -1", "listen : * uniform", "line 13: expected a number"),
        (" 5e0", "", "line 14: expected a number, found the end of the file"),
    ],
    ids=lambda value: value[:20],
)
def test_an_error_names_the_file_the_line_and_the_cause(read, old, new, message):
    with pytest.raises(CraxError, match=f"door.*{message}"):
        read(DOOR.replace(old, new))


def test_unreadable_files(read, tmp_path, monkeypatch):
    for path in tmp_path / "absent.pomdp", tmp_path:
        with pytest.raises(CraxError, match="no such file"):
            pomdp_file(str(path))
    with pytest.raises(CraxError, match="line 3: this is not UTF-8"):
        read(("\n\n" + DOOR).encode("latin-1"))
    monkeypatch.setattr(tokens, "MAX_BYTES", 100)
    with pytest.raises(CraxError, match="over 100 bytes"):
        read(DOOR)


def sized(states, actions, observations, body):
    return f"discount: 1 values: cost states: {states} actions: {actions} observations: {observations} {body}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (sized(10**30, 1, 1, ""), "over 1,000,000 states"),
        (sized(2, 2, 10**7, ""), "over 1,000,000 observations"),
        (sized(10**6, 10**6, 1, ""), "pairs"),
        (sized(10**4, 2, 1, "T: * uniform O: * uniform"), "outcomes"),
        (sized(10**4, 2, 1, "T: * : * reset O: * uniform"), "outcomes"),
        (sized(100, 2, 10**4, "T: * uniform O: * uniform"), "outcomes"),
        (sized(10**5, 1, 1, "T: 0 1 0 0"), "too few numbers"),
    ],
    ids=range(7),
)
def test_huge_models_are_refused_before_they_are_allocated(read, text, cause):
    tracemalloc.start()
    with pytest.raises(CraxError, match=cause):
        read(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_a_wildcard_that_is_overwritten_is_never_expanded(read):
    model = read(sized(10**5, 2, 1, "T: * uniform T: * : * reset T: * identity O: * uniform R: *:*:*:* 2"))
    assert len(model.probability) == 2 * 10**5
    assert (model.reward == -2).all()
    assert not model.terminal.any()


class Generated:
    """Random statements, applied one by one to dense tables as they are written down."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        actions, states, observations = self.rng.integers(1, 5, 3)
        self.shape = actions, states, states, observations
        self.start = self.distributions([states])
        self.T, self.O, self.R = np.zeros(self.shape[:3]), np.zeros(self.shape), np.zeros(self.shape)
        self.reset = np.zeros(self.shape[:2], bool)
        self.letters = "asso"
        self.lines = ["discount: 0.5", "values: reward"]
        for item, size in ("actions", actions), ("states", states), ("observations", observations):
            self.lines.append(f"{item}: " + " ".join(f"{item[0]}-{i}" for i in range(size)))
        self.rng.shuffle(self.lines)
        self.lines.append(f"start: {self.spell(self.start)}")
        for kind in self.rng.choice(["T", "O", "R"] + ["OO"] * (seed % 2), self.rng.integers(30)):
            self.random_statement(kind)
        for kind, table in ("T", self.T), ("OO", self.O):
            for row in np.argwhere(abs(table.sum(axis=-1) - 1) > 1e-9):
                for column, value in enumerate(self.distributions(table.shape[-1:])):
                    if value != table[(*row, column)]:
                        self.write(kind, [*row, column], value)

    def distributions(self, shape):
        return self.rng.multinomial(4, np.full(shape[-1], 1 / shape[-1]), shape[:-1]) / 4

    def spell(self, values):
        return " ".join(map(str, np.ravel(values).astype(float)))

    def random_statement(self, kind):
        rank = 3 if kind == "T" else 4
        place = [self.rng.choice([slice(None), *range(n)]) for n in self.shape[: rank - self.rng.integers(3)]]
        if kind == "O":
            place[1] = slice(None)
        shape, states = self.shape[len(place) : rank], self.shape[1]
        if kind == "R":
            return self.write(kind, place, self.rng.integers(-2, 3, shape))
        if not shape:
            return self.write(kind, place, self.rng.choice([0, 0.25, 1]))
        forms = [(self.distributions(shape), None), (1 / shape[-1], "uniform")]
        if kind == "T":
            forms.append((self.start, "reset") if len(shape) == 1 else (np.eye(states), "identity"))
        return self.write(kind, place, *forms[self.rng.integers(len(forms))])

    def write(self, kind, place, values, word=None):
        getattr(self, kind[0])[tuple(place)] = values
        if kind == "T":
            self.reset[tuple(place[:2])] = word == "reset"
        references = [
            "*"
            if isinstance(index, slice)
            else self.rng.choice([f"{index}", f"{self.letters[axis]}-{index}"])
            for axis, index in enumerate(place)
            if (kind, axis) != ("O", 1)
        ]
        self.lines.append(f"{kind}: {' : '.join(references)} {word or self.spell(values)}")


def test_generated_models_round_trip(read):
    for seed in range(300):
        source = Generated(seed)
        model = read("\n".join(source.lines))
        assert_well_formed(model)
        probability = source.T[..., None] * source.O
        np.testing.assert_allclose(
            dense(model), [probability, source.R * (probability > 0)], err_msg=str(seed)
        )
        np.testing.assert_array_equal(model.terminal, source.reset.T)
        np.testing.assert_array_equal(model.start, source.start)


def test_a_mutated_file_ends_in_a_model_or_in_our_error(read):
    rng, models = np.random.default_rng(0), 0
    junk = [
        *b"* : # 0 1 -1 0.5 1e400 99999999999 . T OO R start reset uniform identity".split(),
        b"",
        b"\xff",
        b"\0",
    ]
    sources = [DOOR, *("\n".join(Generated(seed).lines) for seed in range(20))]
    for _ in range(2000):
        words = sources[rng.integers(len(sources))].encode().replace(b"\n", b" \n ").split(b" ")
        for _ in range(rng.integers(1, 3)):
            at, choices = rng.integers(len(words)), junk if rng.random() < 0.7 else words
            words[at : at + rng.integers(2)] = [choices[rng.integers(len(choices))]]
        text = b" ".join(words)
        try:
            assert_well_formed(read(text[: rng.integers(len(text))] if rng.random() < 0.1 else text))
            models += 1
        except CraxError as error:
            assert re.fullmatch(r".*door\.pomdp(, line \d+)?: .+", str(error))
    assert 50 < models < 1950


def test_reading_imports_neither_torch_nor_numba():
    check = "import sys, crax.envs.pomdp_file; assert not {'torch', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
