"""`tensorstep extract`."""

from __future__ import annotations

from tensorstep.analysis.extract import Extractor, Request
from tensorstep.cli.output import say, say_json


def run_extract(request: Request, as_json: bool) -> None:
    extracted = Extractor(request).run()
    if as_json:
        say_json(extracted.to_json())
        return
    if extracted.origin and not extracted.error:
        say(extracted.origin["explanation"])
    say(extracted.headline)
    for path, holds in extracted.companions:
        say(f"  {path}: {holds}")
    for remark in extracted.remarks:
        say(remark)
