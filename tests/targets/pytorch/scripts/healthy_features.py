"""Healthy runs of many kinds. What it prints must not change under the debugger."""

import hashlib

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)


def digest(name, *tensors):
    values = b"".join(each.detach().to_dense().double().numpy().tobytes() for each in tensors)
    print(name, hashlib.sha1(values + torch.get_rng_state().numpy().tobytes()).hexdigest())


def train(name, model, optimizer, loss_of, steps=2):
    for _ in range(steps):
        optimizer.zero_grad(set_to_none=False)
        loss = loss_of(model)
        loss.backward()
        optimizer.step()
    digest(name, loss, *model.state_dict().values())


def convolutional(**options):
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.Dropout(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.LazyLinear(3),
    )
    model(torch.randn(2, 1, 8, 8))

    def loss_of(model):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            return model(torch.randn(4, 1, 8, 8)).float().square().mean()

    train(f"convolutional {options}", model, torch.optim.AdamW(model.parameters(), **options), loss_of)


def sparse():
    model = nn.Embedding(50, 4, sparse=True)
    links = torch.eye(6).to_sparse()
    train(
        "sparse",
        model,
        torch.optim.SparseAdam(model.parameters()),
        lambda m: torch.sparse.mm(links, m(torch.randint(50, (6,)))).sum(),
    )


def recurrent():
    model = nn.LSTM(4, 5, 2)

    def loss_of(model):
        scores = model(torch.randn(7, 2, 4))[0].log_softmax(2)
        return nn.functional.ctc_loss(scores, torch.randint(1, 5, (2, 3)), [7, 6], [3, 2])

    train("recurrent", model, torch.optim.RMSprop(model.parameters()), loss_of)


def attention(reentrant):
    model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    mask = nn.Transformer.generate_square_subsequent_mask(5)

    def loss_of(model):
        x = torch.randn(2, 5, 8, requires_grad=True)
        return checkpoint(model, x, mask, use_reentrant=reentrant).square().mean()

    train("attention", model, torch.optim.SGD(model.parameters(), 0.1, momentum=0.9), loss_of)
    with torch.no_grad():
        digest("fast path", model.eval()(torch.randn(2, 5, 8), mask))


def dropped_values():
    model = nn.Linear(4, 4)

    def loss_of(model):
        targets = torch.randn(3, 4)
        targets[0, 1] = float("nan")
        known = ~targets.isnan()
        buffer = torch.empty(3, 4).fill_(float("nan"))
        for row in range(3):
            buffer[row] = torch.rand(4)
        degree = torch.tensor([0.0, 1, 4, 9]).pow(-0.5)
        degree[degree.isinf()] = 0
        out = model(buffer * degree + torch.nan_to_num(torch.zeros(4) / 0))
        return (out[known] - targets[known]).square().mean() + torch.where(known, targets, 0).sum()

    train("dropped", model, torch.optim.Adagrad(model.parameters()), loss_of)


def second_order():
    model = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 1))
    optimizer, x = torch.optim.LBFGS(model.parameters(), max_iter=2), torch.randn(4, 3, requires_grad=True)

    def closure():
        optimizer.zero_grad()
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        loss = (slope - 1).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        return loss

    digest("second order", optimizer.step(closure), *model.parameters())


def odd_tensors():
    with torch.device("meta"):
        print(nn.Linear(3, 2)(torch.ones(1, 3)).shape)
    grown = torch.ones(2) * 2
    grown.resize_(100).zero_()
    per_record = torch.func.vmap(torch.func.grad(lambda v: v.sin().sum()))(torch.randn(3, 2))
    packed = torch.quantize_per_tensor(torch.randn(3), 0.1, 0, torch.qint8).dequantize()
    digest(
        "odd",
        per_record,
        packed,
        torch.fft.fft(torch.randn(4)).conj().abs(),
        torch.ones(2).to(torch.float8_e4m3fn),
    )


convolutional(foreach=True)
if torch.__version__ >= "2.4":  # the first with fused optimizers on the CPU
    convolutional(fused=True)
sparse()
recurrent()
attention(True)
attention(False)
dropped_values()
second_order()
odd_tensors()
