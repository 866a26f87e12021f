"""Ways to damage valid data, and what must come of it. TENSORSTEP_FUZZ=N runs N times the rounds."""

import contextlib
import copy
import io
import math
import os
import random

from tensorstep.cli import commands
from tensorstep.errors import TensorstepError

SCALE = int(os.environ.get("TENSORSTEP_FUZZ", 1))
_NUMBERS = (0, 1, -1, 2, 3, 7, 16, 300, 70_000, 2**31 - 1, -(2**31), 2**40, 2**63 - 1)
_VALUES = (
    *_NUMBERS,
    10**400,
    None,
    True,
    0.5,
    math.nan,
    math.inf,
    "",
    "x",
    "\ud800",
    [],
    {},
    [[]],
    [None],
    {"": 0},
)


def chances(name, rounds):
    """One for each round, so that a failure can be made again by itself."""
    return (random.Random(f"{name} {number}") for number in range(rounds * SCALE))


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice((1, 1, 2, 5))):
        at, other, size = (
            chance.randrange(len(data) + 1),
            chance.randrange(len(data) + 1),
            chance.randrange(40),
        )
        match chance.randrange(8):
            case 0:
                del data[at : at + chance.choice((size, len(data)))]
            case 1:
                data[at:at] = data[other : other + size]
            case 2:
                data[at : at + size] = chance.choice((chance.randbytes(size), bytes(size), b"\xff" * size))
            case 3 | 4:
                data[at : at + 1] = bytes([chance.randrange(48)])
            case _:
                data[at : at + 1] = data[other : other + 1]
    return bytes(data)


def damaged_json(value, chance):
    """A copy in which one part is gone, or is another value."""
    top = [copy.deepcopy(value)]
    owners, places = [top], []
    for owner in owners:
        for key in owner if isinstance(owner, dict) else range(len(owner)):
            places.append((owner, key))
            owners += [owner[key]] * isinstance(owner[key], (dict, list))
    (owner, key), (other, other_key) = chance.choices(places, k=2)
    if owner is not top and chance.random() < 0.2:
        del owner[key]
    elif type(owner[key]) is int and chance.random() < 0.7:
        owner[key] = chance.choice(_NUMBERS)
    else:
        owner[key] = copy.deepcopy(chance.choice((chance.choice(_VALUES), other[other_key])))
    return top[0]


def damaged_message(message, chance):
    """The bytes of a protobuf message that still parses, with one field gone, doubled or changed."""
    parts, places = [message := copy.deepcopy(message)], []
    for part in parts:
        for field, value in part.ListFields():
            places.append((part, field))
            if field.message_type is not None:
                parts += value if field.is_repeated else [value]
    part, field = chance.choice(places)
    value, alike = (
        getattr(part, field.name),
        [getattr(each, other.name) for each, other in places if other is field],
    )
    with contextlib.suppress(ValueError, TypeError):
        if field.is_repeated and chance.random() < 0.4:
            value.append(chance.choice(value)) if chance.random() < 0.5 else value.pop(
                chance.randrange(len(value))
            )
        elif field.message_type is not None or chance.random() < 0.2:
            part.ClearField(field.name)
        elif field.is_repeated:
            value[chance.randrange(len(value))] = chance.choice(
                _NUMBERS if type(value[0]) is int else ["", *chance.choice(alike)]
            )
        else:
            setattr(part, field.name, chance.choice(_NUMBERS if type(value) is int else [value[:1], *alike]))
    return message.SerializeToString()


def assert_is_sentence(text):
    assert text.endswith((".", "?")) and len(text) < 2000, text


def gives_result(work, *arguments):
    """False if it ends in a sentence instead."""
    try:
        work(*arguments)
    except TensorstepError as error:
        assert_is_sentence(str(error))
        return False
    return True


def command(*arguments):
    """The exit code and all that was said, without the time that a new interpreter takes."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        code = commands.run([str(each) for each in arguments])
    said = out.getvalue() + err.getvalue()
    assert "The target process" not in said, said
    if code == 2:
        assert_is_sentence(err.getvalue().splitlines()[-1])
    return code, said
