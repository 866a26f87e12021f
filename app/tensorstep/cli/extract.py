"""`tensorstep extract`."""

from __future__ import annotations

from tensorstep.analysis.extract import Extractor, Request
from tensorstep.cli.output import say, say_json
from tensorstep.session.describe import count_text


def run_extract(request: Request, as_json: bool) -> None:
    extracted = Extractor(request).run()
    if as_json:
        say_json(extracted.to_json())
        return
    if extracted.origin and not extracted.error:
        say(extracted.origin["explanation"])
    say(extracted.headline)
    holds = {
        "inputs": count_text(len(extracted.inputs), "input"),
        "outputs": count_text(len(extracted.outputs), "output"),
        "data": "the weights",
    }
    for kind in filter(extracted.files.__contains__, holds):
        say(f"  {extracted.files[kind]}: {holds[kind]}")
    for remark in extracted.remarks:
        say(remark)
