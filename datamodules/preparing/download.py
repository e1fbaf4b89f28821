"""Reading a URL as one stream, however often the connection breaks."""

import io
import time
from http import HTTPStatus
from typing import Any

import requests
import urllib3

from chessexp.errors import ChessexpError

TIMEOUT_SECONDS = 60
# The waits between attempts that bring no byte. A download under way is worth more patience.
FIRST_WAITS = (0.5, 1.0)
LATER_WAITS = (0.0, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0)

_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}


class Download(io.RawIOBase):
    """The body of a URL. After a break it asks for the rest with a Range header."""

    def __init__(self, url: str, name: str) -> None:
        self._url, self._name = url, name
        self._response: requests.Response | None = None
        self._version: tuple[str | None, ...] | None = None
        self._position = 0
        self._to_discard = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        waits = iter(LATER_WAITS if self._position else FIRST_WAITS)
        while True:
            try:
                data = self._read(len(buffer))
                break
            except (OSError, urllib3.exceptions.HTTPError) as error:
                self._disconnect()
                if (wait := next(waits, None)) is None:
                    cause = error if type(error) is ConnectionError else type(error).__name__
                    raise ChessexpError(
                        f"Could not download {self._name} past byte {self._position:,} ({cause}). "
                        "Check the address and the network, then repeat the command to continue."
                    ) from None
                time.sleep(wait)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._disconnect()
        super().close()

    def _read(self, size: int) -> bytes:
        if self._response is None:
            self._response = self._connect()
        while self._to_discard:
            if not (known := self._response.raw.read1(min(self._to_discard, 1 << 20))):
                raise ConnectionError("the reply is shorter than before")
            self._to_discard -= len(known)
        return self._response.raw.read1(size)

    def _connect(self) -> requests.Response:
        headers = {"Accept-Encoding": "identity", "User-Agent": "chessexp"}
        if self._position:
            headers["Range"] = f"bytes={self._position}-"
        response = requests.get(self._url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS)
        self._response = response  # so that it is closed if refused below
        status = f"HTTP {response.status_code} {response.reason}"
        if response.status_code in _TRANSIENT_STATUSES:
            raise ConnectionError(status)
        if not response.ok:
            raise ChessexpError(f"{self._name} answered {status}. Check the address.")

        header = response.headers.get
        size, first_byte = header("Content-Length"), "0"
        if response.status_code == HTTPStatus.PARTIAL_CONTENT:
            extent, _, size = header("Content-Range", "").partition("/")
            first_byte = extent.removeprefix("bytes ").partition("-")[0]
        version = (header("ETag") or header("Last-Modified"), size)
        if self._position and version != self._version:
            raise ChessexpError(f"{self._name} changed during the download. Repeat the command.")
        if not first_byte.isdecimal() or int(first_byte) > self._position:
            raise ConnectionError("the server sent another range than was asked for")
        # A server that ignores Range starts again from the beginning.
        self._version, self._to_discard = version, self._position - int(first_byte)
        return response

    def _disconnect(self) -> None:
        if self._response is not None:
            self._response.close()
            self._response = None
