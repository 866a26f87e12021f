"""Faults that a device, a thread or a transform could hide. Each guilty line names its op; all else is healthy."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import nn
from torch.utils import _python_dispatch as modes
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)
np.seterr(all="ignore")


class Net(nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.first, self.middle, self.last = nn.Linear(8, 8), middle, nn.Linear(8, 1)

    def forward(self, x):
        return self.last(self.middle(self.first(x)))


def step(middle):
    net = Net(middle)
    optimizer = torch.optim.SGD(net.parameters(), 0.01, foreach=True)
    net(torch.randn(4, 8)).mean().backward()
    optimizer.step()


@step
def residual_in_place(h):
    h += h.sqrt()  # guilty: aten.sqrt.default
    return h


@step
def cleaned_in_place_too_late(h):
    logs = h.detach().log()  # guilty: aten.log.default
    index = logs.long()
    return h + logs.nan_to_num_() + index.clamp(0, 1)


@step
def cleaned_in_place_in_time(h):
    positive = h.detach().relu()
    return h + (positive / positive).masked_fill_(positive == 0, 0)


@step
def inside_vmap(h):
    return torch.func.vmap(lambda row: row.log10())(h)  # guilty: aten.log10.default


@step
def inside_cond(h):
    return h + torch.cond(h.sum() < 99, torch.log2, torch.exp, (h.detach(),))  # guilty: higher_order.cond


@step
def inside_a_wrapper_tensor(h):
    rows = torch.nested.nested_tensor_from_jagged(h, torch.tensor([0, 1, 4]))
    return rows.rsqrt().values()  # guilty: aten.rsqrt.default


def raw(tensor):
    return np.ctypeslib.as_array((ctypes.c_float * tensor.numel()).from_address(tensor.data_ptr()))


class Kernel(torch.autograd.Function):
    """Writes through a pointer, as Triton does."""

    @staticmethod
    def forward(ctx, x, function, in_place):
        result = x.view_as(x) if in_place else torch.empty_like(x)
        raw(result)[:] = function(raw(x))
        return result

    @staticmethod
    def backward(ctx, gradient):
        return gradient, None, None


step(lambda h: Kernel.apply(h, np.log, False))  # guilty: custom.Kernel
step(lambda h: Kernel.apply(h, np.log, True))  # guilty: custom.Kernel


@step
def kernel_that_passes_it_on(h):
    h = (h - 1).log1p()  # guilty: aten.log1p.default
    return Kernel.apply(h, np.negative, False)


def padded_attention(query, key, value, *_, **__):
    """As on CUDA, where the logsumexp that is kept for the backward pass is padded with Inf."""
    scores, seed = query @ key.mT, torch.zeros((), dtype=torch.long)
    return (
        scores.softmax(-1) @ value,
        nn.functional.pad(scores.logsumexp(-1), (0, 28), value=torch.inf),
        seed,
        seed,
    )


def attention_backward(gradient, *_, **__):
    return gradient * torch.nan, gradient.clone(), gradient.clone(), None


library = torch.library.Library("aten", "IMPL")
library.impl("_scaled_dot_product_efficient_attention", padded_attention, "CPU")
library.impl("_scaled_dot_product_efficient_attention_backward", attention_backward, "CPU")


@step
def after_padded_attention(h):
    attend, given = torch.ops.aten._scaled_dot_product_efficient_attention, (*[h[None, None]] * 3, None, True)
    return attend(*given)[0]  # guilty: aten._scaled_dot_product_efficient_attention_backward.default


class Packed(nn.Module):
    """Keeps 4-bit codes in a float tensor, as bitsandbytes can."""

    def __init__(self):
        super().__init__()
        self.codes = nn.Parameter(torch.arange(-99, 99, dtype=torch.int16).view(torch.bfloat16), False)
        self.codes.quant_state = "nf4"

    def forward(self, h):
        return h + self.codes.view(torch.uint8)[:8] / 255


step(Packed())


class Root(nn.Module):
    def forward(self, h):
        return h.log2()  # guilty: aten.log2.default


class Parallel(nn.Module):
    """What DataParallel does, given two devices."""

    def __init__(self):
        super().__init__()
        self.root = Root()

    def forward(self, h):
        parts = [h[:2].abs(), h[2:]]

        def work(number):
            parts[number] = self.root._replicate_for_data_parallel()(parts[number])

        for number in range(2):
            thread = threading.Thread(target=work, args=(number,))
            thread.start()
            thread.join()  # nodes of one name are numbered in the order in which they first run
        return torch.cat(parts)


step(Parallel())

trainer = threading.Thread(target=step, args=(lambda h: h.log(),))  # guilty: aten.log.default
trainer.start()
trainer.join()


def on_the_device_thread(*arguments, **options):
    """On CUDA, backward runs on another thread, which has the caller's modes and numbers its nodes by itself."""
    inherited = modes._get_current_dispatch_mode_stack()

    def work():
        for mode in inherited:
            modes._push_mode(mode)
        try:
            return engine(*arguments, **options)
        finally:
            for _ in inherited:
                modes._pop_mode()

    return device.submit(work).result()


def with_checkpoints(h):
    h = (h * 0).sqrt()  # guilty: aten.div.Tensor
    for _ in range(3):
        h = checkpoint(lambda v: v.tanh().sin().cos().exp(), h, use_reentrant=False)
    return h


# The real change of thread is in C++, and leaves no frames.
code = on_the_device_thread.__code__
hidden = [
    each.replace(co_filename="<engine>") if hasattr(each, "co_code") else each for each in code.co_consts
]
on_the_device_thread.__code__ = code.replace(co_filename="<engine>", co_consts=tuple(hidden))
engine, torch.autograd._engine_run_backward = torch.autograd._engine_run_backward, on_the_device_thread
with ThreadPoolExecutor(1) as device, ThreadPoolExecutor(1) as fresh:
    fresh.submit(step, with_checkpoints).result()
