import re

import numpy as np
import pytest

from support import ROOT
from tensorstep.api import Run, TensorstepError


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / "python-api.md").read_text(), re.S)[1], {})
    assert "data/standardise/Div" in capsys.readouterr().out
    assert (tmp_path / "nan.tstep").exists()


def test_hits_history_and_values_agree():
    with Run("demo") as run:
        number = run.watch("weight_change_too_large:abs_mean_update_ratio_gt=0@fc2.weight")
        run.run(3, keep_going=True)
        before, after = run.value("fc2.weight", 1), run.value("fc2.weight")
        hit = run.hits[-1]
        assert (hit.watchpoint, hit.step, run.steps, run.origin, run.error) == (number, 2, 3, None, None)
        assert hit.actual == pytest.approx(np.abs(after - before).mean() / np.abs(before).mean(), rel=1e-4)
        assert run.history("fc2.weight")["max"][-1] == after.max()
        for mistake in (lambda: run.run(0), lambda: run.history("fc9"), lambda: run.watch("tensor_big")):
            with pytest.raises(TensorstepError):
                mistake()
