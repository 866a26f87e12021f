"""Kinds of fault that people report in public, written anew. Run with one's name.

`born` marks where the NaN or Inf arises, and `change` the lines that a person would edit. The marks are model-labelled.
"""

import sys

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


def train(loss_of, model=None, steps=4, optimizer=None):
    model = model or nn.Linear(6, 4)
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(steps):
        optimizer.zero_grad()
        loss_of(model, torch.randn(8, 6), step).backward()
        optimizer.step()


def generalised_mean_pooling():
    def loss(model, x, step):
        features = model(x) * (torch.arange(8) != 3)[:, None]  # change
        pooled = features.view(8, 2, 2).pow(4).mean(-1)
        return pooled.pow(1 / 4).sum()  # born change

    train(loss)


def focal_loss_with_a_fractional_gamma():
    def loss(model, x, step):
        chance = torch.sigmoid(model(x) * (1 + 60 * (step == 2)) + 30 * (step == 2)).clamp(min=1e-6)  # change
        weight = (1 - chance) ** 0.5  # born change
        return -(weight * chance.log()).mean()

    train(loss)


def cross_entropy_by_hand():
    def loss(model, x, step):
        chance = torch.sigmoid(model(x).abs() * (1 + 99 * (step == 1)))  # change
        return -torch.log(1 - chance).mean()  # born change

    train(loss)


def angular_margin():
    def loss(model, x, step):
        unit = F.normalize(model(x))
        cosine = (unit @ unit.T).clamp(-1, 1)  # change
        return torch.acos(cosine).mean()  # born

    train(loss)


def dice_of_an_empty_mask():
    def loss(model, x, step):
        predicted, wanted = (model(x) - 9 * (step == 2)).relu(), torch.ones(8, 4) * (step != 2)
        total = predicted.sum(1) + wanted.sum(1)  # change
        return 1 - (2 * (predicted * wanted).sum(1) / total).mean()  # born change

    train(loss)


def mean_pooling_of_padding():
    def loss(model, x, step):
        mask = torch.ones(8, 4)
        mask[3] = float(step != 1)  # change
        return ((model(x) * mask).sum(1) / mask.sum(1)).mean()  # born change

    train(loss)


def divergence_of_probabilities():
    def loss(model, x, step):
        wanted = F.one_hot(torch.arange(8) % 4).float()  # change
        log_wanted = wanted.log()  # born change
        return (wanted * (log_wanted - model(x).log_softmax(1))).sum()  # change

    train(loss)


def logits_as_a_target():
    def loss(model, x, step):
        teacher = x[:, :4] * 2  # change
        return F.kl_div(model(x).log_softmax(1), teacher, reduction="batchmean")  # born change

    train(loss)


def variance_from_its_logarithm():
    def loss(model, x, step):
        raw = x * (1 + 500 * (step == 2))  # change
        mean, log_variance = model(raw).chunk(2, 1)
        return (log_variance.exp() + mean**2 - log_variance).sum()  # born change

    train(loss)


def norm_by_hand_in_half():
    def loss(model, x, step):
        hidden = (model(x) * 400).half()  # change
        variance = hidden.pow(2).mean(-1, keepdim=True)  # born change
        return (hidden * torch.rsqrt(variance + 1e-6)).float().sum()

    train(loss)


def variance_by_subtraction():
    def loss(model, x, step):
        values = model(x) * 1e-3 + 100
        variance = (values**2).mean(0) - values.mean(0) ** 2  # change
        return (variance + 1e-12).sqrt().sum()  # born

    train(loss)


def box_with_a_negative_width():
    def loss(model, x, step):
        boxes = torch.tensor([[0.0, 4.0]] * 7 + [[5.0, 6.0 - 3 * (step == 1)]])  # change
        width = boxes[:, 1] - boxes[:, 0]  # change
        return F.smooth_l1_loss(model(x)[:, 0], torch.log(width / 2))  # born

    train(loss)


def all_keys_padded():
    def loss(attention, x, step):
        padding = torch.zeros(2, 4, dtype=torch.bool)
        padding[1] = step == 1  # change
        tokens = x.view(2, 4, 6)
        return attention(tokens, tokens, tokens, key_padding_mask=padding)[0].sum()  # born

    train(loss, nn.MultiheadAttention(6, 2, batch_first=True))


def weights_of_a_missing_class():
    counts = torch.bincount(torch.tensor([0, 0, 1, 3]), minlength=4)  # change
    weights = 1.0 / counts  # born change
    train(
        lambda model, x, step: F.cross_entropy(model(x), torch.arange(8) % (2 + step), weight=weights),
        steps=3,
    )


def constant_column():
    table = np.random.default_rng(0).normal(size=(8, 6)).astype("float32")
    table[:, 2] = 1
    table = (table - table.min(0)) / (table.max(0) - table.min(0))  # born change
    train(lambda model, x, step: model(torch.from_numpy(table)).sum())


def advantage_of_one_transition():
    def loss(model, x, step):
        returns = x[: 8 if step < 2 else 1, 0]  # change
        advantage = (returns - returns.mean()) / (returns.std() + 1e-8)  # born change
        return (model(x[: len(returns)])[:, 0] * advantage).sum()

    train(loss)


def contrast_at_a_low_temperature():
    def loss(model, x, step):
        unit = F.normalize(model(x))
        similarity = unit @ unit.T / 0.01  # change
        scores = similarity.exp()  # born change
        return -(scores.diagonal() / scores.sum(1)).log().mean()

    train(loss)


def squashed_policy():
    def loss(model, x, step):
        action = torch.tanh(model(x) * (1 + 40 * (step == 2)))  # change
        return torch.log(1 - action.pow(2)).sum()  # born change

    train(loss)


def phase_of_silence():
    def loss(model, x, step):
        spectrum = model(x) * (torch.arange(8) != 5 + 9 * (step < 1))[:, None]  # change
        power = spectrum[:, 0] ** 2 + spectrum[:, 1] ** 2  # change
        return power.sqrt().mean() + torch.atan2(spectrum[:, 2] + 1, spectrum[:, 3] + 1).mean()  # born change

    train(loss)


def clipping_by_hand():
    model = nn.Linear(6, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(3):
        optimizer.zero_grad()
        (model(torch.randn(8, 6)) - 50 * (step == 1)).relu().sum().backward()
        for weight in model.parameters():
            weight.grad /= weight.grad.norm()  # born change
        optimizer.step()


globals()[sys.argv[1]]()
