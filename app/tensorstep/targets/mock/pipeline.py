"""The stages that turn the data set into batches. Each describes itself from the settings that it runs on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import islice
from typing import Any

import numpy as np

from tensorstep.targets.mock.dataset import draw_shapes
from tensorstep.targets.mock.scenarios import Settings

Records = Iterator[tuple[np.ndarray, np.ndarray]]
"""Images with their labels, one by one or in batches."""


@dataclass(frozen=True)
class Part:
    def describe(self) -> dict[str, Any]:
        names = [each.name for each in fields(self) if each.name not in ("source", "operations")]
        return {"type": type(self).__name__, "settings": {name: getattr(self, name) for name in names}}


class Operation(Part):
    def apply(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        raise NotImplementedError


@dataclass(frozen=True)
class RandomHorizontalFlip(Operation):
    probability: float

    def apply(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return image[..., ::-1] if random.random() < self.probability else image


@dataclass(frozen=True)
class TypeCast(Operation):
    dtype: str

    def apply(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return image.astype(self.dtype)


@dataclass(frozen=True)
class Rescale(Operation):
    divisor: float

    def apply(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return image / self.divisor


class Stage(Part):
    def records(self, random: np.random.Generator) -> Records:
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        source = getattr(self, "source", None)
        return {
            **super().describe(),
            "operations": [each.describe() for each in getattr(self, "operations", ())],
            "inputs": [source.describe()] if source else [],
        }


@dataclass(frozen=True)
class ShapesDataset(Stage):
    size: int
    label_noise: float
    seed: int
    blank_records: tuple[int, ...] = ()

    def records(self, random: np.random.Generator) -> Records:
        images, labels = draw_shapes(self.size, self.label_noise, self.seed)
        images[list(self.blank_records)] = 0
        return zip(images, labels)

    def describe(self) -> dict[str, Any]:
        description = super().describe()
        del description["settings"]["blank_records"]  # damage to the data, which no pipeline would know of
        return description


@dataclass(frozen=True)
class Shuffle(Stage):
    source: Stage
    buffer_size: int

    def records(self, random: np.random.Generator) -> Records:
        incoming = self.source.records(random)
        buffer = list(islice(incoming, self.buffer_size))
        for record in incoming:
            index = random.integers(len(buffer))
            yield buffer[index]
            buffer[index] = record
        yield from (buffer[index] for index in random.permutation(len(buffer)))


@dataclass(frozen=True)
class Map(Stage):
    source: Stage
    operations: tuple[Operation, ...]

    def records(self, random: np.random.Generator) -> Records:
        for image, label in self.source.records(random):
            for operation in self.operations:
                image = operation.apply(image, random)
            yield image, label


@dataclass(frozen=True)
class Batch(Stage):
    """Drops a last batch that is not full, as the graphs' shapes are fixed."""

    source: Stage
    batch_size: int

    def records(self, random: np.random.Generator) -> Records:
        incoming = self.source.records(random)
        while len(batch := list(islice(incoming, self.batch_size))) == self.batch_size:
            images, labels = zip(*batch)
            yield np.stack(images), np.array(labels)


@dataclass(frozen=True)
class Repeat(Stage):
    source: Stage
    count: int = -1
    """Negative for no end."""

    def records(self, random: np.random.Generator) -> Records:
        epoch = 0
        while epoch != self.count:
            yield from self.source.records(random)
            epoch += 1


_TO_FLOAT = (TypeCast("float32"), Rescale(255.0))


def training_pipeline(settings: Settings) -> Stage:
    stage: Stage = ShapesDataset(2048, 0.1, settings.seed, settings.blank_records)
    stage = Shuffle(stage, buffer_size=32)
    stage = Map(stage, (RandomHorizontalFlip(0.5), *_TO_FLOAT))
    return Repeat(Batch(stage, settings.batch_size))


def evaluation_pipeline(settings: Settings) -> Stage:
    held_out = ShapesDataset(256, 0.1, settings.seed + 1)
    return Repeat(Batch(Map(held_out, _TO_FLOAT), settings.batch_size))
