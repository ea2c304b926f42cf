"""Reads a file at an http(s) address.

fsspec's reader is not used, because it needs aiohttp and a server that serves ranges, and because it takes any refusal
for a missing file.
"""

import io
from http import HTTPStatus
from typing import Any, BinaryIO
from urllib.parse import unquote

import urllib3

from dmtool.errors import RunError

# With these statuses the server is overloaded or has timed out, so the same request may succeed later.
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)

# These are rules of thumb, which ride out a short fault without keeping the user waiting long for a lasting one.
MAX_RETRIES = 4
RETRIES = urllib3.Retry(
    MAX_RETRIES,
    redirect=10,
    status_forcelist=TRANSIENT_STATUSES,
    backoff_factor=0.3,
    respect_retry_after_header=False,
)
TIMEOUT_SECONDS = 60
_BUFFER_BYTES = 1 << 16


def open_http(url: str) -> BinaryIO:
    """Open the file at an address for reading. It can seek only if the server serves ranges."""
    return io.BufferedReader(_RemoteFile(url), _BUFFER_BYTES)


def size_by_range(url: str) -> int | None:
    """Return the file's size by asking for its first byte, or None if the server does not serve ranges."""
    with _get(url, byte_range="0-0") as response:
        _, _, total = response.headers.get("Content-Range", "").rpartition("/")
        return int(total) if total.isdecimal() else None


class _RemoteFile(io.RawIOBase):
    """A file on a web server.

    One request serves all reads until the next seek. If it breaks off, another goes on from where it stopped.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._position = 0
        self._response: Any = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset
        if whence == io.SEEK_CUR:
            position += self._position
        elif whence == io.SEEK_END:
            position += size_by_range(self._url) or 0
        if position != self._position:
            self._hang_up()
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        for _ in range(1 + MAX_RETRIES):
            if self._response is None:
                self._response = _get(self._url, f"{self._position}-" if self._position else None)
                if self._position and self._response.status == HTTPStatus.OK:
                    break  # The server has ignored the range, and is sending the file from its start.
            if self._response.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return 0  # The position is at the end of the file.
            try:
                count = self._response.readinto(buffer)
            except urllib3.exceptions.HTTPError:
                self._hang_up()
            else:
                self._position += count
                return count
        raise RunError(f"{self._url}: the connection broke off")

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _hang_up(self) -> None:
        if self._response is not None:
            self._response.close()
            self._response = None


def _get(url: str, byte_range: str | None) -> Any:
    """Send a request, and return the response with its body still unread and undecoded.

    Raises:
        FileNotFoundError: If the server says that there is no such file.
        PermissionError: If it refuses for any other reason.
        RunError: If it cannot be reached, or still fails after the retries.
    """
    parts = urllib3.util.parse_url(url)
    headers = {}
    if parts.auth:
        headers = urllib3.make_headers(basic_auth=unquote(parts.auth))
    if byte_range:
        headers["Range"] = f"bytes={byte_range}"
    proxy = _proxy_for(parts)
    try:
        connections = urllib3.ProxyManager(proxy) if proxy else urllib3.PoolManager()
        response = connections.request(
            "GET",
            url,
            headers=headers,
            retries=RETRIES,
            timeout=TIMEOUT_SECONDS,
            preload_content=False,
            decode_content=False,
        )
    except urllib3.exceptions.HTTPError as error:
        cause = getattr(error, "reason", None) or type(error).__name__
        raise RunError(f"{url}: the server keeps failing ({cause})") from None
    status = response.status
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        raise FileNotFoundError(url)
    if status >= HTTPStatus.BAD_REQUEST and status != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
        # Messages quote an OSError's `strerror`, which is set only if an error number comes before it.
        raise PermissionError(0, f"the server refuses it (HTTP {status} {response.reason})")
    return response


def _proxy_for(url: urllib3.util.Url) -> str | None:
    """Return the proxy that the environment names for an address, if it names one."""
    import urllib.request

    if urllib.request.proxy_bypass(url.host or ""):
        return None
    return urllib.request.getproxies().get(url.scheme or "")
