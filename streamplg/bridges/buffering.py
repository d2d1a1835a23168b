"""A socket for paho that reads and writes in blocks.

By itself paho makes three system calls to read a message and one to acknowledge it.
"""

import contextlib
import io
import socket
import ssl
import struct
import time

_BLOCK = 2**16  # bytes
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class BufferedSocket:
    """paho calls `recv` and `send`, which touch only the buffers; its owner, `fill` and `flush`."""

    def __init__(self, raw: socket.socket) -> None:
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._raw, self.fileno, self.setblocking = raw, raw.fileno, raw.setblocking
        self._read, self._ended = io.BytesIO().read, False
        self.unread, self.unsent = 0, bytearray()
        self.parting = 0.0  # seconds that `close` gives the broker to read what was sent

    def fill(self) -> None:
        try:
            block = self._raw.recv(_BLOCK)
        except _NOT_YET:
            return
        except OSError:
            block = b""
        self._read, self.unread, self._ended = io.BytesIO(block).read, len(block), not block

    def recv(self, size: int) -> bytes:
        data = self._read(size)
        if not (data or self._ended):
            raise BlockingIOError
        self.unread -= len(data)
        return data

    def send(self, data: bytes) -> int:
        if len(self.unsent) > _BLOCK and not self.flush():
            raise BlockingIOError
        self.unsent += data
        return len(data)

    def flush(self) -> bool:
        """Return whether all has left."""
        try:
            while self.unsent:
                del self.unsent[: self._raw.send(self.unsent)]
        except _NOT_YET:
            return False
        except OSError:  # the next read finds that the connection has ended
            self.unsent.clear()
        return True

    def abort(self) -> None:
        """End the connection, and with it whatever the system has not yet delivered."""
        self._raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._read, self.unread, self._ended = io.BytesIO().read, 0, True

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
