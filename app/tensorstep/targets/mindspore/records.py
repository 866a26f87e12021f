"""The framing of summary and lineage files: length, its check, payload, its check."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

import google_crc32c

from tensorstep.targets.mindspore.schema import MAX_MESSAGE

HEADER_SIZE, _CHECK_SIZE = 12, 4


class Records:
    """The payloads of a file's records, up to the first that is not whole."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.whole = 0
        self.problem = ""
        """What ended the reading early, to follow the file's name."""

    def __iter__(self) -> Iterator[bytes]:
        file, size = self._file, os.fstat(self._file.fileno()).st_size
        while (start := file.tell()) < size:
            header = file.read(HEADER_SIZE)
            length = declared_length(header)
            if start + HEADER_SIZE + (length or 0) + _CHECK_SIZE > size:
                self.problem = "is cut short or still being written"
                return
            payload = None if length is None or length > MAX_MESSAGE else file.read(length)
            if payload is None or file.read(_CHECK_SIZE) != _check(payload):
                self.problem = f"has a damaged record at byte {start:,}"
                return
            self.whole += 1
            yield payload


def declared_length(header: bytes) -> int | None:
    """None unless it is a record's header."""
    length, check = header[:8], header[8:]
    return int.from_bytes(length, "little") if check == _check(length) else None


def _check(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
