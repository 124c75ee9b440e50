"""The boxes in which AVIF and JPEG 2000 keep the colour that their decoders do not report."""

from collections.abc import Iterator


def boxes(content: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Yields the type and the body of each box in a run of them."""
    while len(content) >= 8:
        size, start = int.from_bytes(content[:4]), 8
        if size == 1:
            size, start = int.from_bytes(content[8:16]), 16
        size = size or len(content)
        if size < start:
            raise ValueError("a box is shorter than its header")
        yield bytes(content[4:8]), content[start:size]
        content = content[size:]


def box(content: memoryview, kind: bytes) -> memoryview:
    """Returns the body of the first box of a type, which is empty if there is none."""
    return next((body for found, body in boxes(content) if found == kind), memoryview(b""))
