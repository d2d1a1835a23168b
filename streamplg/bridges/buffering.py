"""The socket to a broker, which is read and written in blocks, and shared with paho."""

import contextlib
import io
import socket
import ssl
import struct
import time

_BLOCK = 2**16  # bytes
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class BufferedSocket:
    """paho calls `recv` and `send`, which touch only memory, and always with whole packets."""

    def __init__(self, raw: socket.socket) -> None:
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._raw, self.fileno, self.setblocking = raw, raw.fileno, raw.setblocking
        self.unread, self.unsent, self._shown = bytearray(), bytearray(), io.BytesIO()
        self.parting = 0.0  # seconds that `close` gives the broker to read what was sent

    def fill(self) -> bool:
        """Read what has come, and return whether the connection lasts."""
        try:
            block = self._raw.recv(_BLOCK)
        except OSError as error:
            return isinstance(error, _NOT_YET)
        self.unread += block
        return bool(block)

    def flush(self) -> None:
        try:
            while self.unsent:
                del self.unsent[: self._raw.send(self.unsent)]
        except _NOT_YET:
            pass
        except OSError:  # the next read finds that the connection has ended
            self.unsent.clear()

    def show(self, packet: bytes) -> None:
        """Set what paho reads next. It takes nothing for the end of the connection."""
        self._shown = io.BytesIO(packet)

    def recv(self, size: int) -> bytes:
        if not (data := self._shown.read(size)) and self._shown.tell():
            raise BlockingIOError
        return data

    def send(self, data: bytes) -> int:
        self.unsent += data
        return len(data)

    def forget_unsent(self) -> None:
        """Make `close` drop whatever the system has not yet delivered."""
        self._raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def close(self) -> None:
        # Closing with unread data resets the connection, which can lose our last acknowledgements.
        if self.parting:
            deadline = time.monotonic() + self.parting
            with contextlib.suppress(OSError):
                self._raw.settimeout(self.parting)
                self._raw.sendall(self.unsent)
                while self._raw.recv(_BLOCK) and time.monotonic() < deadline:
                    pass
        self._raw.close()
