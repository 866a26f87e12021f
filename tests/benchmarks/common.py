"""What the benchmarks share: the real models, and one way to print a ratio."""

from huggingface_hub import hf_hub_download, try_to_load_from_cache

MODELS = {
    "MiniLM": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "MiniLM int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "Piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}


def model_path(name):
    return try_to_load_from_cache(*MODELS[name]) or hf_hub_download(*MODELS[name])


def report(what, measured, baseline, unit, goal):
    """Print a measurement against its baseline. False if the ratio misses the goal, which may be None."""
    ratio = measured / baseline
    met = goal is None or ratio <= goal
    verdict = "" if goal is None else f"goal {goal:.2f}×   {'ok' if met else 'MISSED'}"
    print(f"{what:44} {measured:8.1f} / {baseline:8.1f} {unit:2} = {ratio:5.2f}×   {verdict}")
    return met
