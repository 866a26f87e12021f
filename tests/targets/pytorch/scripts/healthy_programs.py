"""Small programs of kinds that people really train. What it prints must not change under the debugger."""

import copy
import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import distributions, func, nn
from torch.ao import quantization
from torch.nn import functional
from torch.nn.utils import parametrizations, prune, rnn

torch.manual_seed(0)
programs = []


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, outputs))


def train(model, loss_of, optimizer=torch.optim.Adam, after=lambda: None):
    optimizer = optimizer(model.parameters(), lr=0.01)
    for _ in range(2):
        optimizer.zero_grad()
        loss_of().backward()
        optimizer.step()
        after()
    return list(model.parameters())


@programs.append
def physics_informed():
    net = mlp(2, 1)

    def residual():
        x = torch.rand(6, 2, requires_grad=True)
        u = net(x)
        (first,) = torch.autograd.grad(u.sum(), x, create_graph=True)
        (second,) = torch.autograd.grad(first[:, 0].sum(), x, create_graph=True)
        eikonal = (first.norm(dim=1) - 1).abs().mean()
        return functional.l1_loss(first[:, 1] + u[:, 0] * first[:, 0], 0.01 * second[:, 0]) + eikonal

    return train(net, residual)


@programs.append
def private_per_sample_gradients():
    net = mlp(4, 3)
    optimizer = torch.optim.SGD(net.parameters(), 0.1)

    def loss(weights, x, y):
        return functional.cross_entropy(func.functional_call(net, weights, (x[None],)), y[None])

    for _ in range(2):
        weights = {name: each.detach() for name, each in net.named_parameters()}
        found = func.vmap(func.grad(loss), (None, 0, 0))(weights, torch.randn(5, 4), torch.randint(3, (5,)))
        factor = (1 / torch.cat([each.flatten(1) for each in found.values()], 1).norm(dim=1)).clamp(max=1)
        for name, each in net.named_parameters():
            each.grad = torch.einsum("i,i...", factor, found[name]) + torch.randn_like(each)
        optimizer.step()
    return list(net.parameters())


@programs.append
def meta_learning():
    net = mlp(1, 1)

    def after_adapting():
        x, weights = torch.randn(6, 1), dict(net.named_parameters())
        for _ in range(2):
            loss = functional.mse_loss(func.functional_call(net, weights, x), x.sin())
            slopes = torch.autograd.grad(loss, list(weights.values()), create_graph=True)
            weights = {name: each - 0.1 * slope for (name, each), slope in zip(weights.items(), slopes)}
        return functional.smooth_l1_loss(func.functional_call(net, weights, -x), -x.sin())

    return train(net, after_adapting)


@programs.append
def quantization_aware():
    net = nn.Sequential(
        quantization.QuantStub(), nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8, 2), quantization.DeQuantStub()
    )  # fmt: skip
    net.qconfig = quantization.get_default_qat_qconfig(torch.backends.quantized.engine)
    net = quantization.prepare_qat(net)
    weights = train(net, lambda: net(torch.randn(3, 1, 4, 4)).square().mean())
    return [*weights, quantization.convert(net.eval())(torch.randn(3, 1, 4, 4))]


@programs.append
def ensemble():
    nets = [mlp(3, 1) for _ in range(3)]
    weights, _ = func.stack_module_state(nets)
    shell, optimizer = copy.deepcopy(nets[0]).to("meta"), torch.optim.Adam(weights.values())
    for _ in range(2):
        x = torch.randn(4, 3)
        func.vmap(lambda own, x=x: func.functional_call(shell, own, x))(weights).square().mean().backward()
        optimizer.step()
    return list(weights.values())


@programs.append
def variational_autoencoder():
    net = nn.ModuleList([mlp(4, 4), mlp(2, 4)])

    def bound():
        x = torch.rand(5, 4).round()
        mean, scale = net[0](x).chunk(2, 1)
        code = distributions.Normal(mean, functional.softplus(scale))
        seen = distributions.Bernoulli(logits=net[1](code.rsample())).log_prob(x)
        return distributions.kl_divergence(code, distributions.Normal(0.0, 1.0)).mean() - seen.mean()

    return train(net, bound)


@programs.append
def policy_with_forbidden_actions():
    net = mlp(3, 4)

    def loss():
        allowed = torch.tensor([True, True, False, True])
        policy = distributions.Categorical(logits=net(torch.randn(5, 3)).masked_fill(~allowed, -torch.inf))
        return -(policy.log_prob(policy.sample()) * torch.randn(5) + 0.01 * policy.entropy()).mean()

    return train(net, loss)


@programs.append
def contrastive_with_averaged_weights():
    net = mlp(4, 4)
    average = torch.optim.swa_utils.AveragedModel(
        net, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn()
    )

    def loss():
        codes = functional.normalize(net(torch.randn(3, 4).repeat(2, 1) + torch.randn(6, 4)))
        similar = (codes @ codes.T / 0.1).fill_diagonal_(-torch.inf)
        return functional.cross_entropy(similar, torch.arange(6).roll(3))

    return [*train(net, loss, after=lambda: average.update_parameters(net)), *average.parameters()]


@programs.append
def fourier_operator():
    weights = nn.ParameterList([torch.randn(2, 2, 3, dtype=torch.complex64)])

    def loss():
        modes = torch.einsum("bix,iox->box", torch.fft.rfft(torch.randn(2, 2, 8))[..., :3], weights[0])
        return torch.fft.irfft(modes, 8).square().mean()

    return train(weights, loss)


@programs.append
def pruned_recurrent_tagger():
    net = nn.ModuleList([nn.GRU(3, 4), parametrizations.weight_norm(nn.Linear(4, 4)), nn.Linear(4, 2)])
    prune.l1_unstructured(net[2], "weight", 0.5)

    def loss():
        states = net[0](rnn.pack_sequence([torch.randn(4, 3), torch.randn(2, 3)]))[0]
        padded = rnn.pad_packed_sequence(states, padding_value=-torch.inf)[0]
        return -functional.logsigmoid(net[2](net[1](padded.amax(0)))).mean()

    return train(net, loss)


@programs.append
def graph_convolution():
    net, (source, target) = mlp(3, 2), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])

    def loss():
        scale = torch.zeros(4).index_add_(0, target, torch.ones(4)).pow_(-0.5)
        scale.masked_fill_(scale == torch.inf, 0)
        messages = net(torch.randn(4, 3))[source] * (scale[source] * scale[target])[:, None]
        return torch.zeros(4, 2).scatter_reduce(0, target[:, None].expand(4, 2), messages, "amax").sum()

    return train(net, loss)


@programs.append
def training_in_a_thread_with_a_pool_for_data():
    net = mlp(3, 1)
    with ThreadPoolExecutor(2) as pool:
        batches = pool.map(lambda number: torch.arange(6.0).view(2, 3).add(number).cos(), range(2))
        trainer = threading.Thread(target=train, args=(net, lambda: net(next(batches)).mean()))
        trainer.start()
        trainer.join()
    return list(net.parameters())


for program in programs:
    values = [each.tolist() for each in (*program(), torch.get_rng_state())]
    print(program.__name__, hashlib.sha1(repr(values).encode()).hexdigest())
