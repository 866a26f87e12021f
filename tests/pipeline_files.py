"""Trees as MindSpore's dataset.serialize writes them."""

import json


def stage(op_type, *children, **settings):
    return {"op_type": op_type, "children": list(children), **settings}


def operator(name, **parameters):
    return {"tensor_op_name": name, "tensor_op_params": parameters or None}


NASTY = '<b>"a"</b> \\N &amp; {x|y}: 图\n\x1b[31m\ud800' + "z" * 5000
IMAGES = stage("Cifar10Dataset", sampler={"sampler_name": "RandomSampler"}, usage=None, op_module="engine")
RESIZED = stage("MapDataset", IMAGES, operations=[operator("Resize", size=[8, 9]), operator("HwcToChw")])
LABELS = stage("Map", stage("Shuffle", stage("CSVDataset"), buffer_size=4), operations=[])
BRANCHED = stage("RepeatDataset", stage("Batch", stage("Zip", RESIZED, LABELS), batch_size=2), count=3)
WITH_NASTY_NAMES = stage(
    "Map", stage(NASTY, usage=NASTY, **{NASTY: 1}), operations=[operator(NASTY)], input_columns=[NASTY]
)


def write(folder, tree=BRANCHED, name="pipeline.json", encoding="utf-8"):
    (folder / name).write_text(json.dumps(tree, indent=1), encoding, newline="\r\n")
    return folder / name
