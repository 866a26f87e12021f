"""Diagnose many programs in one process, each in a `watch` block of its own. That saves a start of PyTorch for each."""

import contextlib
import functools
import gc
import json
import runpy
import subprocess
import sys


def diagnosed(programs, *, guard=False, watches=False, python=sys.executable, **options):
    """For each script, or `script:function`, its diagnoses and notes. `watches` adds the recommended ones to `ok_*`."""
    command = [python, __file__, str(int(guard)) + "+" * watches, *map(str, programs)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return dict(zip(programs, json.loads(done.stdout.splitlines()[-1])))


def kinds_and_lines(result):
    assert [each for each in result["notes"] if "not checked" in each or "error of its own" in each] == []
    return [(each["kind"], each["line"]) for each in result["diagnoses"]]


def main(mode, *programs):
    from tensorstep.api import watch
    from tensorstep.graph.model import Program
    from tensorstep.watch.recommended import recommended

    results, load = [], functools.cache(runpy.run_path)
    for program in programs:
        script, _, function = program.partition(".py:")
        start = load(f"{script}.py")[function] if function else functools.partial(runpy.run_path, program)
        gc.collect()
        gc.freeze()  # or each block would search all of PyTorch's objects for optimizers
        with contextlib.redirect_stdout(sys.stderr), watch(guard=mode[0] == "1", keep_going=True) as run:
            for each in (
                recommended(Program(), mode[0] == "1", script=True)
                if "ok_" in program and mode.endswith("+")
                else ()
            ):
                run._add(each)
            start()
        hits = [
            *{
                (each.condition, each.node): (each.condition, each.node, each.step) for each in run.hits
            }.values()
        ][:6]
        results.append(
            {"diagnoses": [each.to_json() for each in run.diagnoses], "notes": run.notes, "hits": hits}
        )
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
