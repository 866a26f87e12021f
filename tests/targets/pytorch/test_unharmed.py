"""A script does under the debugger what it does plainly, and what cannot be watched is said."""

import textwrap

import pytest

from plain_runs import PYTORCH_SCRIPTS, compare_op_database, printed_both_ways
from support import report


def write(folder, text):
    (folder / "train.py").write_text(textwrap.dedent(text))
    return folder / "train.py"


@pytest.mark.parametrize(
    ("name", "stats"),
    [
        ("healthy_features", "full"),
        pytest.param("healthy_transformers", "light", marks=pytest.mark.long),
        ("healthy_programs", "light"),
        ("unusual_tensors", "full"),
    ],
)
def test_a_healthy_script_raises_no_alarm_and_gives_the_same_bits(name, stats):
    plain, watched = printed_both_ways(PYTORCH_SCRIPTS / f"{name}.py", "--stats", stats)
    assert watched == plain


def test_a_sample_of_pytorchs_op_database_gives_the_same_bits():
    pytest.importorskip("expecttest")
    assert compare_op_database(40) > 30


def test_what_cannot_be_looked_at_is_said(tmp_path):
    script = write(
        tmp_path,
        """
        import torch

        class Sealed(torch.Tensor):
            @classmethod
            def __torch_dispatch__(cls, function, types, args, kwargs):
                with torch._C._DisableTorchDispatch():
                    return torch.Tensor._make_subclass(cls, function(*args, **kwargs))

        torch.Tensor._make_subclass(Sealed, torch.ones(2)).log()

        class Driver(torch._C._CUDAGraph):
            def capture_begin(self, *args, **options):
                self.item, torch.Tensor.item = torch.Tensor.item, None  # waiting for the device is an error

            def capture_end(self):
                torch.Tensor.item = self.item

            capture_end_pre, capture_end_post = capture_end, capture_end

            def replay(self):
                pass

            instantiate = replay

        class Graph(torch.cuda.CUDAGraph, Driver):
            _tracker, _keep_graph, _has_graph_exec, _capture_graph_id = None, True, True, None

        graph = object.__new__(Graph)
        graph.capture_begin()
        torch.nn.Linear(2, 2)(torch.ones(2))
        graph.capture_end()
        graph.replay()
        """,
    )
    _, found = report("check", script)
    said = str(found)
    assert found["error"] is None and "Sealed" in said and "CUDA graph" in said and "of its own" not in said


def test_no_hook_stays_after_release(tmp_path):
    script = write(
        tmp_path,
        """
        import gc, sys, threading
        import torch

        def ours():
            owners = [each for name, each in list(sys.modules.items()) if name.startswith("torch")]
            owners += [threading.Thread, *(each for each in gc.get_objects() if type(each) is type)]
            found = [each for owner in owners for each in list(vars(owner).values())]
            found = [each.__func__ if type(each) is classmethod else each for each in found]
            return sum(type(each) is type(ours) and each.__code__.co_filename.endswith("script/patches.py")
                       and each.__code__.co_name == "patched" for each in found)

        def step(shift=1):
            (net(torch.ones(2)).sigmoid() * shift).log().nan_to_num().sum().backward()
            optimizer.step()
            return torch._C._len_torch_dispatch_stack()

        net = torch.compile(torch.nn.Linear(2, 1))._orig_mod
        optimizer = torch.optim.SGD(net.parameters())
        (framework,) = [each for each in gc.get_objects() if type(each).__name__ == "PyTorch"]
        assert step() == 1 and ours() > 10
        framework.release()
        assert (step(), ours(), torch._dynamo.eval_frame._stance.stance) == (0, 0, "default")
        """,
    )
    code, found = report("check", script)
    assert (code, found["error"], found["steps"], found["absorbed"]) == (0, None, 1, [])
