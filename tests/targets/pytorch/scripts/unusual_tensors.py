"""Tensors that have no ordinary memory, and code that PyTorch traces. What it prints must not change."""

import hashlib
import io
import weakref

import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention.flex_attention import flex_attention
from torch.utils.flop_counter import FlopCounterMode

torch.manual_seed(0)


def digest(name, *tensors):
    print(name, hashlib.sha1(repr([each.tolist() for each in tensors]).encode()).hexdigest())


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        return self.linear(x.view(x.size(0), -1) / 255.0)


def zero_tensors():
    net, x = nn.Linear(4, 3), torch.randn(2, 4, requires_grad=True)
    for penalised in (torch.abs, torch.norm, nn.functional.normalize):
        (slope,) = torch.autograd.grad(penalised(net(x)).sum(), x, create_graph=True)
        slope.square().sum().backward()
    tangent = torch.func.jvp(net, (x,), (x,))[1]
    digest("zero tensors", net.weight.grad, tangent, torch.func.hessian(lambda v: net(v).tanh().sum())(x[0]))
    digest("functionalize", torch.func.functionalize(net)(x), torch.func.vmap(net)(x))


def freed_memory():
    net = nn.Linear(512, 512)
    saved, storage = net.weight.detach().clone(), net.weight.untyped_storage()
    for left in (0, 64):
        with torch.no_grad(), net.register_forward_hook(lambda *_, left=left: storage.resize_(left) and None):
            storage.resize_(saved.nbytes)
            net.weight.copy_(saved)
            digest("freed", net(torch.ones(512)))


def other_kinds():
    rows = [torch.randn(2, 4), torch.randn(3, 4)]
    for layout in (torch.jagged, torch.strided):
        digest("nested", *nn.Linear(4, 2)(torch.nested.nested_tensor(rows, layout=layout)).unbind())
    with FakeTensorMode():
        print(nn.Linear(4, 2)(torch.ones(3, 4)).shape)
    with FlopCounterMode(display=False) as counter:
        Scaled()(rows[0])
    print(counter.get_total_flops())
    digest("conjugates", torch.linalg.pinv(torch.randn(3, 3, dtype=torch.complex64)))


def forces(x: torch.Tensor):
    return torch.autograd.grad([x.square().sum()], [x])[0]


def traced():
    net, x = torch.compile(Scaled().eval())._orig_mod, torch.ones(2, 4)
    print(torch.jit.trace(net, x).code, torch.fx.symbolic_trace(net).code, make_fx(net)(x).code)
    digest("scripted", torch.jit.script(forces)(torch.ones(2, requires_grad=True)))
    torch.onnx.export(net, (x,), file := io.BytesIO(), dynamo=False)
    print(hashlib.sha1(file.getvalue()).hexdigest())
    for strict in (False, True):
        exported = torch.export.export(net, (x,), dynamic_shapes=({0: torch.export.Dim.AUTO},), strict=strict)
        digest(exported.graph_module.code, exported.module()(torch.ones(5, 4)))


def higher_order():
    query, x = torch.randn(1, 2, 16, 16), torch.randn(3, requires_grad=True)
    torch.cond(x.sum() > 0, lambda t: t.sin(), lambda t: t.cos(), (x,)).sum().backward()
    digest("higher order", x.grad, flex_attention(query, query, query, lambda s, b, h, i, j: s + (i - j)))


def swapped():
    torch.__future__.set_swap_module_params_on_conversion(True)
    net = Scaled()
    net(torch.ones(1, 4))
    digest("swapped", net.double()(torch.ones(1, 4).double()))
    dropped = weakref.ref(net.linear.weight)
    del net
    print(dropped() is None)


zero_tensors()
freed_memory()
other_kinds()
traced()
higher_order()
swapped()
