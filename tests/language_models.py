"""A small decoder with a key-value cache and a tokenizer, named as Optimum names them, and its NumPy twin."""

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

from onnx_models import build, normal

WORDS = [f"w{number}" for number in range(23)]
TABLE, PLACES = normal(len(WORDS), 8, seed=1), normal(64, 8, seed=2)
LAYER = """
    ["/layers.{n}/MatMul"] new{n} = MatMul(x{n}, w{n})
    ["/layers.{n}/Concat"] "present.{n}.key" = Concat<axis=1>("past_key_values.{n}.key", new{n})
    ["/layers.{n}/Mul"] kept{n} = Mul("present.{n}.key", mask)
    ["/layers.{n}/ReduceMean"] seen{n} = ReduceMean(kept{n}, one)
    ["/layers.{n}/Add"] sum{n} = Add(new{n}, seen{n})
    ["/layers.{n}/Tanh"] x{m} = Tanh(sum{n})"""


def weight(layer):
    return normal(8, 8, seed=10 + layer) / 2


def decoder(folder, layers=2):
    caches = [f'float[batch_size, past_sequence_length, 8] "past_key_values.{n}.key"' for n in range(layers)]
    presents = [f'float[batch_size, ?, 8] "present.{n}.key"' for n in range(layers)]
    text = f"""g (int64[batch_size, sequence_length] input_ids, int64[batch_size, total] attention_mask,
        int64[batch_size, sequence_length] position_ids, {", ".join(caches)})
        => (float[batch_size, sequence_length, 23] logits, {", ".join(presents)}) {{
        ["/embed/Gather"] words = Gather(table, input_ids)
        ["/embed/Gather_1"] where = Gather(places, position_ids)
        ["/embed/Add"] x0 = Add(words, where)
        ["/Cast"] flags = Cast<to=1>(attention_mask)
        ["/Unsqueeze"] mask = Unsqueeze(flags, two)
        {"".join(LAYER.format(n=n, m=n + 1) for n in range(layers))}
        ["/head/MatMul"] logits = MatMul(x{layers}, head)
    }}"""
    weights = {
        "table": TABLE,
        "places": PLACES,
        "head": TABLE.T.copy(),
        "one": np.array([1]),
        "two": np.array([2]),
    }
    # Exporters list weights in no useful order.
    weights |= {f"w{n}": weight(n) for n in reversed(range(layers))}

    def rename(model):
        model.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "past_sequence_length + 1"
        model.producer_name, model.producer_version = "<b>maker", "1.2"
        model.metadata_props.add(key="licence", value="none")

    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return build(folder, text, weights, "decoder.onnx", rename)


def decode(prompt, steps, layers=2):
    """For each step, the last layer's result and the token that follows."""
    caches, tokens, seen, found = [np.zeros((0, 8), np.float32)] * layers, list(prompt), 0, []
    for _ in range(steps):
        x = TABLE[tokens] + PLACES[seen : seen + len(tokens)]
        for layer in range(layers):
            new = x @ weight(layer)
            caches[layer] = np.concatenate([caches[layer], new])
            x = np.tanh(new + caches[layer].mean(0))
        seen, tokens = seen + len(tokens), [int((x[-1] @ TABLE.T).argmax())]
        found.append((x[None], tokens[0]))
    return found
