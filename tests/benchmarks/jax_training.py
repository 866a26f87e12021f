"""A Flax transformer of a million weights through `check`, beside a plain run. `turns.py` has the method.

It also times the first replay of a bad step against compiling the step, and weighs the process before and after.
"""

import json
import resource
import subprocess
import sys
import time

import turns
from common import report


def workload():
    """A function that takes one step, with the logits scaled by its argument."""
    import flax.linen as nn
    import jax
    import optax

    class Transformer(nn.Module):
        @nn.compact
        def __call__(self, tokens):
            x = nn.Embed(1000, 128)(tokens)
            for _ in range(4):
                x += nn.SelfAttention(4)(nn.LayerNorm()(x), mask=nn.make_causal_mask(tokens))
                x += nn.Dense(128)(nn.gelu(nn.Dense(512)(nn.LayerNorm()(x))))
            return nn.Dense(1000)(x)

    def loss_of(weights, scale):
        logits = model.apply(weights, tokens) / scale
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens).mean()

    def train(weights, moments, scale):
        loss, gradients = jax.value_and_grad(loss_of)(weights, scale)
        updates, moments = optimizer.update(gradients, moments, weights)
        return optax.apply_updates(weights, updates), moments, loss

    def step(scale=1.0):
        *state[:], loss = compiled(*state, scale)
        loss.block_until_ready()

    model, optimizer = Transformer(), optax.adamw(1e-4)
    tokens = jax.random.randint(jax.random.key(0), (8, 64), 0, 1000)
    weights = jax.jit(model.init)(jax.random.key(1), tokens)
    state, compiled = [weights, optimizer.init(weights)], jax.jit(train, donate_argnums=(0, 1))
    return step


def time_calls():
    """Prints the seconds and the peak memory after the first step, a later one, and a bad one."""
    step, found = workload(), []
    for scale in (1.0, 1.0, 0.0):
        began = time.perf_counter()
        step(scale)
        found.append([time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024])
    print(json.dumps(found), file=sys.stderr)


def calls(*through):
    done = subprocess.run([sys.executable, *through, "--calls"], capture_output=True, text=True)
    return json.loads(done.stderr.splitlines()[-1])


def main():
    starters = {way: turns.started(__file__, [], flags) for way, flags in (("plain", None), ("check", []))}
    report(*turns.ratios(starters, 4, 20)["check"], "ms", 1.1)
    plain, watched = calls(__file__), calls("-m", "tensorstep", "check", "--keep-going", __file__, "--")
    report("first replay / compiling", watched[2][0], plain[0][0], "s", 5)
    report("peak memory with the replay / plain", watched[2][1], plain[2][1], "MB", None)


if __name__ == "__main__":
    if sys.argv[1:] == ["--calls"]:
        time_calls()
    elif sys.argv[1:]:
        turns.serve(workload(), int(sys.argv[1]))
    else:
        main()
