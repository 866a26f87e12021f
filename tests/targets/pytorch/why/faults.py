"""One fault after another, each with a fresh model. A `root` comment marks a line that its reasons must name."""

import io

import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
SIZES = torch.tensor([[1.0, 2.0, 3.0], [4.0, 6.0, 9.0]])


def equal_pair(y):
    u, v = y, y * torch.tensor([[2.0], [1.0]])
    diff = u - v  # root
    squared = (diff * diff).sum(-1)
    return squared.sqrt()


def constant_row(y):
    x = SIZES.clone()
    x[1] = 7  # root
    spread = x.std(1, keepdim=True)
    return y / spread


def zero_through_views(y):
    counts = torch.ones(3, 2)
    counts[2, 0] = 0  # root
    counts[0, 1] = 5
    return y / counts.t()


def overwritten_afterwards(y):
    first = SIZES - 4  # root
    second = first * 2
    first.fill_(1)
    return y / second


def earlier_record(y):
    def record(number):
        shifted = SIZES[number] - 3  # root
        return shifted * 2

    return y / torch.stack([record(0), record(1)])


def earlier_pass(y):
    parts, sizes = [], SIZES.clone()
    for number in range(70):
        parts.append(sizes - (3 if number == 66 else 20))  # root
    return y / parts[66]


def field_of_a_loader(y):
    labels = torch.randint(2, (4,))
    readings = torch.rand(4, 3)
    readings[0] = 0.5  # root
    x, _ = next(iter(DataLoader(TensorDataset(readings, labels), batch_size=2)))
    return y / x.std(1, keepdim=True)


def ignored_labels(y):
    labels = torch.tensor([0, 1])
    labels[:5] = -100  # root
    return functional.cross_entropy(y, labels)


def counted_labels(y):
    labels = torch.tensor([0, 1]).clone()
    labels[:5] = -100  # root
    batch = torch.stack([labels, labels])
    return y.sum() * 0 / batch.ne(-100).sum()


def masked_row(y):
    hidden = torch.tensor([[False], [True]])
    scores = y.masked_fill(hidden, -torch.inf)  # root
    return scores.softmax(-1)


def deviation_of_one(y):
    return y[:1].std(0)  # root


def empty_selection(y):
    chosen = y[SIZES > 100]  # root
    return chosen.mean()


def short_ctc_input(y):
    loss = nn.CTCLoss()  # root
    return loss(y[:, None].log_softmax(-1), torch.tensor([1, 1]), torch.tensor([2]), torch.tensor([2]))


def unused_root(y):
    signed = y * 0 + SIZES - 2.5
    roots = signed.sqrt()
    return torch.where(signed > 0, roots, 0.0)  # root


def unused_logarithm(y):
    shifted = y * 0 + SIZES - 1
    logs = shifted.log()
    return torch.where(shifted > 0, logs, 0.0)  # root


def negative_determinant(y):
    return torch.logdet(y[:, :2] * 0 + torch.tensor([[0.0, 1.0], [1.0, 0.0]]))  # root


def negative_input(y):
    gap = SIZES.clone() - 3.5  # root
    scaled = gap * 2
    return y * scaled.log()


def large_exponent(y):
    logits = SIZES * 100  # root
    return y * logits.exp()


def underflow(y):
    chances = (SIZES * -100 + y).softmax(-1)  # root
    return chances.log()


def uninitialised(y):
    scale = torch.empty(3)  # root
    scale.numpy()[:] = float("nan")
    return y * scale


def train(forward, model, optimizer, steps=1):
    for _ in range(steps):
        optimizer.zero_grad()
        forward(model(SIZES.to(model.weight.dtype))).sum().backward()
        optimizer.step()


def bad_checkpoint():
    model = nn.Linear(3, 3)
    torch.save({"weight": torch.full((3, 3), torch.nan), "bias": torch.zeros(3)}, file := io.BytesIO())
    model.load_state_dict(torch.load(io.BytesIO(file.getvalue())))  # root
    train(torch.tanh, model, torch.optim.SGD(model.parameters(), lr=0.1))


def half_epsilon():
    model = nn.Linear(3, 3, bias=False).half()
    optimizer = torch.optim.Adam(model.parameters())  # root
    train(lambda y: y[:, 0], model, optimizer)


def nan_rate():
    model = nn.Linear(3, 3, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)  # root
    optimizer.param_groups[0]["lr"] = float("nan")
    train(torch.tanh, model, optimizer)


def blow_up():
    model = nn.Linear(3, 3)
    optimizer = torch.optim.SGD(model.parameters(), lr=5.0)  # root
    train(torch.square, model, optimizer, 9)


def main(names):
    for name in names:
        fault, model = globals()[name], nn.Linear(3, 3)
        if fault.__code__.co_argcount:
            train(fault, model, torch.optim.SGD(model.parameters(), lr=0.1))
        else:
            fault()


if __name__ == "__main__":
    import sys

    main(sys.argv[1:])
