"""One direction of a MAVLink link that takes time."""

from collections import deque


class Wire:
    """Bytes come out in the order that they went in."""

    def __init__(self) -> None:
        self._on_the_way: deque[tuple[float, bytes]] = deque()

    def send(self, arrival_s: float, data: bytes) -> None:
        self._on_the_way.append((arrival_s, data))

    def take(self, now_s: float) -> bytes:
        arrived = []
        while self._on_the_way and self._on_the_way[0][0] <= now_s + 1e-6:
            arrived.append(self._on_the_way.popleft()[1])
        return b"".join(arrived)
