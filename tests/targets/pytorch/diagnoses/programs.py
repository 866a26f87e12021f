"""A line that ends in `# guilty: KIND` is where that kind is to be reported. Programs named `ok_*` are healthy."""

import copy
import io
import itertools

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

torch.manual_seed(0)
X, CLASSES = torch.randn(96, 6), torch.randint(3, (96,))


def mlp(*middle, out=3):
    return nn.Sequential(nn.Linear(6, 16), *middle, nn.Tanh(), nn.Linear(16, out))


def loader(size=12):
    return DataLoader(TensorDataset(X, CLASSES), size, shuffle=True)


def fit(model, loss_of=None, batches=None, optimizer=None, epochs=1):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.05)
    for _ in range(epochs):
        for batch in loader() if batches is None else batches:
            loss = loss_of(*batch) if loss_of else F.cross_entropy(model(batch[0]), batch[1])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


def two_optimizers_one_cleared():
    body, head = mlp(out=8), nn.Linear(8, 3)
    first, second = (torch.optim.Adam(each.parameters()) for each in (body, head))
    for x, y in loader():
        first.zero_grad()
        F.cross_entropy(head(body(x)), y).backward()  # guilty: stale-gradients
        first.step()
        second.step()


def cleared_at_every_micro_batch():
    model = mlp()
    optimizer = torch.optim.AdamW(model.parameters())
    for number, (x, y) in enumerate(loader(4)):
        model.zero_grad(set_to_none=False)  # guilty: discarded-gradients
        (F.cross_entropy(model(x), y) / 3).backward()
        if number % 3 == 2:
            optimizer.step()


def head_replaced_after_the_optimizer():
    model = mlp(out=10)
    optimizer = torch.optim.Adam(model.parameters())
    model[-1] = nn.Linear(16, 3)  # guilty: untrained-parameters
    fit(model, optimizer=optimizer)


def features_through_numpy():
    model = nn.ModuleDict({"encoder": mlp(out=5), "head": nn.Linear(5, 3)})

    def loss(x, y):
        features = model["encoder"](x).detach().numpy()  # guilty: graph-cut
        return F.cross_entropy(model["head"](torch.from_numpy(features)), y)

    fit(model, loss)


def penalty_as_a_number():
    model = mlp()

    def loss(x, y):
        size = sum(each.square().sum().item() for each in model.parameters())  # guilty: graph-cut
        return F.cross_entropy(model(x), y) + 0.003 * size

    fit(model, loss)


def clipped_after_the_update():
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x, y in loader():
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        nn.utils.clip_grad_value_(model.parameters(), 0.5)  # guilty: misplaced-clipping
        optimizer.zero_grad()


def decay_stepped_by_batches():
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, total_iters=3)
    for x, y in itertools.chain(loader(), loader()):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        schedule.step()  # guilty: zero-learning-rate


def average_in_bfloat16():
    model = mlp()
    average = copy.deepcopy(model).bfloat16()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for x, y in loader():
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        for kept, weight in zip(average.parameters(), model.parameters()):
            kept.data.mul_(0.9999).add_(weight.data, alpha=0.0001)  # guilty: update-rounded-away


def value_targets_as_a_row():
    model, target = mlp(), mlp()

    def loss(state, action):
        with torch.no_grad():
            wanted = state[:, 0] + 0.9 * target(state).max(1).values
        return F.smooth_l1_loss(model(state).gather(1, action[:, None]), wanted)  # guilty: loss-broadcast

    fit(model, loss)


def sigmoid_before_logits():
    model = mlp(out=1)

    def loss(x, y):
        chance = model(x).sigmoid()  # guilty: double-activation
        return nn.BCEWithLogitsLoss()(chance.squeeze(1), (y > 0).float())

    fit(model, loss)


class Recurrent(nn.Module):
    def __init__(self, arrange):
        super().__init__()
        self.cell, self.head, self.arrange = nn.GRU(2, 7), nn.Linear(7, 3), arrange

    def forward(self, x):
        return self.head(self.arrange(self.cell, x.view(-1, 3, 2)))


def recurrent_over_the_batch():
    fit(Recurrent(lambda cell, x: cell(x)[0][:, -1]))  # guilty: samples-mixed


def view_for_permute():
    def arrange(cell, x):
        x = x.view(3, -1, 2)  # guilty: samples-mixed
        return cell(x)[0][-1]

    fit(Recurrent(arrange))


def softmax_over_the_batch():
    model = mlp()
    fit(model, lambda x, y: F.nll_loss(F.log_softmax(model(x), dim=0), y))  # guilty: samples-mixed


def forecast(padding, trim):
    model = nn.Sequential(nn.Conv1d(1, 4, 3, padding=padding), nn.Tanh(), nn.Conv1d(4, 1, 1))
    series = [(torch.randn(5, 1, 13),) for _ in range(5)]

    def loss(values):
        predicted = model(values[..., :-1])  # guilty: future-leak
        return F.mse_loss(predicted[..., :trim], values[..., 1:])

    fit(model, loss, series)


def convolution_padded_on_both_sides():
    forecast(1, 12)


def language_model(causal):
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=True)
    model = nn.ModuleList([nn.Embedding(20, 16), layer, nn.Linear(16, 20)])
    mask = nn.Transformer.generate_square_subsequent_mask(8) if causal else None

    def loss(tokens):
        hidden = layer(model[0](tokens), src_mask=mask)  # guilty: future-leak
        return F.cross_entropy(model[2](hidden)[:, :-1].flatten(0, 1), tokens[:, 1:].flatten())

    fit(model, loss, [(torch.randint(20, (4, 8)),) for _ in range(5)])


def no_causal_mask():
    language_model(causal=False)


def result_under_another_name():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second, self.out = nn.Linear(6, 8), nn.Linear(8, 8), nn.Linear(8, 3)

        def forward(self, x):
            hidden = self.first(x).relu()
            deeper = self.second(hidden).relu()  # noqa: F841  # guilty: dead-branch
            return self.out(hidden)

    fit(Net())


def validated(model, back_to_training):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(2):
        fit(model, optimizer=optimizer)
        model.eval()  # guilty: wrong-mode
        with torch.no_grad():
            model(X)
        if back_to_training:
            model.train()


def never_back_to_training():
    validated(mlp(nn.Dropout(0.3)), back_to_training=False)


def accuracy_with_dropout():
    fit(model := mlp(nn.Dropout(0.5)))
    with torch.inference_mode():
        guesses = model(X).argmax(1)  # guilty: wrong-mode
        print((guesses == CLASSES).float().mean())


def seeded_in_each_epoch():
    model = mlp(nn.Dropout(0.1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        torch.manual_seed(7)  # guilty: repeated-randomness
        fit(model, optimizer=optimizer)


def numpy_seeded_for_each_batch():
    def batches():
        for _ in range(4):
            np.random.seed(1)  # guilty: repeated-randomness
            rows = np.random.choice(96, 12)
            yield X[rows], CLASSES[rows]

    fit(mlp(), batches=batches())


def checkpoint_of(model):
    torch.save({"state": model.state_dict()}, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))["state"]


def filtered_to_nothing():
    saved, model = checkpoint_of(nn.ModuleDict({"net": mlp()})), mlp()
    own = model.state_dict()
    own.update({key: value for key, value in saved.items() if key in own})
    model.load_state_dict(own)  # guilty: checkpoint-not-loaded
    fit(model)


class Centred(Dataset):
    def __init__(self, copies):
        self.rows, self.copies = X.numpy().copy(), copies

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        row = self.rows[index].copy() if self.copies else self.rows[index]
        row /= 2  # guilty: dataset-mutated
        return row, CLASSES[index]


def numpy_rows_scaled_in_place():
    fit(mlp(), batches=DataLoader(Centred(copies=False), 24), epochs=2)


def slices_with_noise_in_place():
    def batches(data=X.clone()):  # noqa: B008
        for start in [0, 12, 24] * 2:
            x = data[start : start + 12]
            x += 0.1 * torch.randn(12, 6)  # guilty: dataset-mutated
            yield x, CLASSES[start : start + 12]

    fit(mlp(), batches=batches())


def loss_summed_with_its_graph():
    model, total = mlp(), 0
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x, y in loader():
        loss = F.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss  # guilty: kept-graph


class Noisy(Dataset):
    def __init__(self):
        self.generator = np.random.default_rng(0)

    def __len__(self):
        return 48

    def __getitem__(self, index):  # guilty: duplicated-data
        return X[index] + float(self.generator.normal()), CLASSES[index]


def one_generator_in_all_workers():
    fit(mlp(), batches=DataLoader(Noisy(), 12, num_workers=2))


class Stream(IterableDataset):
    def __iter__(self):  # guilty: duplicated-data
        return zip(X[:24], CLASSES)


def a_stream_in_all_workers():
    fit(mlp(), batches=DataLoader(Stream(), 12, num_workers=2))


def ok_sharpness_aware():
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x, y in loader():
        F.cross_entropy(model(x), y).backward()
        nudges = [0.01 * each.grad for each in model.parameters()]
        optimizer.zero_grad()
        torch._foreach_add_([each.data for each in model.parameters()], nudges)
        F.cross_entropy(model(x), y).backward()
        torch._foreach_sub_([each.data for each in model.parameters()], nudges)
        optimizer.step()
        optimizer.zero_grad()


def ok_adversarial_examples():
    model = mlp(nn.BatchNorm1d(16))

    def loss(x, y):
        model.eval()
        F.cross_entropy(model(x.requires_grad_()), y).backward()
        model.train()
        return F.cross_entropy(model((x + 0.1 * x.grad.sign()).detach()), y)

    fit(model, loss)


def ok_leftover_micro_batches():
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(6):
        optimizer.zero_grad()
        for number, (x, y) in enumerate(loader(32)):
            F.cross_entropy(model(x), y).backward()
            if number == 1:
                optimizer.step()
                optimizer.zero_grad()


def ok_lbfgs():
    model = mlp()
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)

    def closure():
        optimizer.zero_grad()
        (loss := F.cross_entropy(model(X), CLASSES)).backward()
        return loss

    for _ in range(5):
        optimizer.step(closure)


def ok_self_distillation():
    model = mlp(nn.Dropout(0.2))

    def loss(x, y):
        with torch.no_grad():
            pseudo = model(x).argmax(1)
        teacher, student = model(x).softmax(1).detach(), model(x).log_softmax(1)
        return (teacher * teacher.log()).sum() + -(teacher * student).sum() + F.nll_loss(student, pseudo)

    fit(model, loss)


def ok_acting_without_gradients():
    model = mlp(nn.Dropout(0.1))

    def loss(x, y):
        with torch.no_grad():
            model(x[:1]).argmax().item()
        return F.cross_entropy(model(x), y)

    fit(model, loss)


def ok_cross_validation():
    for _ in range(3):
        torch.manual_seed(0)
        fit(mlp(nn.Dropout(0.1)))


def ok_seed_inside_a_fork():
    model = mlp(nn.Dropout(0.1))

    def loss(x, y):
        with torch.random.fork_rng():
            torch.manual_seed(3)
            torch.randn(4)
        return F.cross_entropy(model(x), y)

    fit(model, loss)


def ok_keys_renamed():
    saved, model = checkpoint_of(nn.ModuleDict({"net": mlp()})), mlp()
    model.load_state_dict({key.removeprefix("net."): value for key, value in saved.items()})
    fit(model)


def ok_cache_filled_in_the_first_epoch():
    class Cached(Dataset):
        def __init__(self):
            self.cache = torch.zeros(96, 6)

        def __len__(self):
            return 96

        def __getitem__(self, index):
            self.cache[index] = X[index]
            return self.cache[index], CLASSES[index]

    fit(mlp(), batches=DataLoader(Cached(), 24, shuffle=True), epochs=3)


def ok_workers_seeded_apart():
    def seed(_):
        torch.utils.data.get_worker_info().dataset.generator = np.random.default_rng(torch.initial_seed())

    fit(mlp(), batches=DataLoader(Noisy(), 12, num_workers=2, worker_init_fn=seed))


def ok_adapter_and_two_optimizers():
    body, adapter = mlp(), nn.Sequential(nn.Linear(6, 2, bias=False), nn.Linear(2, 3, bias=False))
    nn.init.zeros_(adapter[1].weight)
    optimizers = [torch.optim.Adam(each.parameters()) for each in (body, adapter)]
    warm_up = torch.optim.lr_scheduler.LambdaLR(optimizers[0], lambda step: min(step / 2, 1))
    for x, y in loader():
        for optimizer in optimizers:
            optimizer.zero_grad()
            F.cross_entropy(body(x) + adapter(x), y).backward()
            optimizer.step()
        warm_up.step()


def ok_the_same_done_rightly():
    forecast(2, 12)
    language_model(causal=True)
    fit(Recurrent(lambda cell, x: cell(x.transpose(0, 1))[0][-1]))
    validated(mlp(nn.Dropout(0.3)), back_to_training=True)
    fit(mlp(), batches=DataLoader(Centred(copies=True), 24), epochs=2)


def ok_one_sequence_with_a_label_at_each_position():
    class Tagger(nn.Module):
        def __init__(self, mix):
            super().__init__()
            self.mix, self.head = mix, nn.Linear(6, 3)

        def forward(self, x):
            mixed = self.mix(x)
            return self.head(mixed[0] if isinstance(mixed, tuple) else mixed).view(-1, 3)

    for axis in (0, 1):
        for mix in (
            nn.GRU(6, 6, batch_first=not axis),
            nn.TransformerEncoderLayer(6, 2, 8, dropout=0, batch_first=not axis),
        ):
            fit(Tagger(mix), batches=[(x.unsqueeze(axis), y) for x, y in loader(16)])
    fit(Tagger(nn.TransformerEncoderLayer(6, 2, 8)), batches=loader(16))


def compiled_with_a_double_softmax():
    model = mlp()

    @torch.compile(backend="eager")
    def predict(x):
        return model(x).softmax(1)  # guilty: double-activation

    fit(model, lambda x, y: F.cross_entropy(predict(x), y))
