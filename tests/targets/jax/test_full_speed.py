"""Which calls of JAX are replayed, and what is said when a replay cannot tell."""

import pytest

from support import ROOT, report, run
from tensorstep.graph.model import Port
from tensorstep.session.session import Session
from tensorstep.wire.launch import Launch

SCRIPTS = ROOT / "tests/targets/jax/scripts"


@pytest.fixture
def script(tmp_path):
    def write(text):
        (path := tmp_path / "train.py").write_text("import jax, jax.numpy as jnp, numpy as np\n" + text)
        return path

    return write


@pytest.mark.parametrize("name", ["ok_masks", "ok_skipped_steps", "ok_shard_map"])
def test_harmless_nan_and_inf_are_not_replayed_at_every_call(name):
    with Session(Launch(str(SCRIPTS / f"{name}.py"), full_stats=False)) as session:
        assert run(session).completed == 12
        assert len(session.info.replayed) <= 2 and session.info.at_full_speed


def loss_history(script, returned):
    path = script(
        "@jax.jit\n"
        "def train(w, total):\n"
        "    loss, g = jax.value_and_grad(lambda w: (w ** 2).sum())(w)\n"
        f"    return w - 0.1 * g, total + loss, {returned}\n"
        "w, total = jnp.arange(3.0), jnp.zeros(())\n"
        "for step in range(6):\n"
        "    w, total, shown = train(w, total)\n"
    )
    with Session(Launch(str(path), full_stats=False)) as session:
        assert run(session).completed == 6
        loss = next(node for node in session.program.nodes if node.label == "loss")
        return list(session.recording.history(Port(loss.id))["mean"])


def test_steps_at_full_speed_leave_the_loss(script):
    expected = [5 * 0.64**step for step in range(6)]
    assert loss_history(script, "loss") == pytest.approx(expected, rel=1e-5)


def test_a_number_that_is_made_from_the_loss_is_not_plotted_as_the_loss(script):
    assert loss_history(script, "jnp.exp(loss)") == []


@pytest.mark.parametrize(
    ("name", "scopes"),
    [
        ("bad_where", ["Net/body", "Net/head", "Gradients/Net/body"]),
        ("bad_half_precision", ["Attention/query"]),
    ],
)
def test_scopes_are_the_modules(name, scopes):
    with Session(Launch(str(SCRIPTS / f"{name}.py"))) as session:
        run(session, steps=1)
        assert {"/".join(node.scope) for node in session.program.nodes} >= set(scopes)


def test_a_callback_is_not_made_twice(script, tmp_path):
    code, found = report(
        "check",
        script(f"""
def note(x):
    open({str(tmp_path / "calls")!r}, "a").write("x")
    return x
@jax.jit
def train(w, x):
    x = jax.experimental.io_callback(note, jax.typeof(x), x)
    return w - jax.grad(lambda w: (w / x).sum())(w)
import jax.experimental
train(train(jnp.ones(2), jnp.ones(2)), jnp.zeros(2))
"""),
    )
    assert (code, found["origin"]["step"], (tmp_path / "calls").read_text()) == (1, 1, "xx")
    assert "cannot be replayed" in found["origin"]["explanation"]


def test_a_reference_is_reported_as_unwatched(script):
    text = (
        "state = jax.new_ref(jnp.ones(2))\njax.jit(lambda ref: ref.__setitem__(..., ref[...] / 0))(state)\n"
    )
    code, found = report("check", script(text))
    assert (code, found["complete"], "new_ref" in found["notes"][0]) == (4, False, True)


@pytest.mark.parametrize("imports", ["import torch\n", "import torch\ntorch.ones(2) + 1\n"])
def test_pytorch_may_load_the_data(script, imports):
    text = (
        imports
        + """
train = jax.jit(lambda w, x: w - jax.grad(lambda w: jnp.log(w * x).sum())(w))
w = jnp.ones(2) * 9
for x in torch.utils.data.DataLoader([1.0, 2.0, 3.0, 0.0], 2):
    w = train(w, x.numpy())
"""
    )
    code, found = report("check", script(text))
    assert (code, found["origin"]["step"], found["complete"]) == (1, 1, True)
