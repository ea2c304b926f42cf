"""A file at an http(s) address. fsspec's reader needs aiohttp and ranges, and takes any refusal for a missing file."""

import io
from typing import Any, BinaryIO

import urllib3

from dmtool.errors import RunError

PASSING_FAULTS = (408, 429, 500, 502, 503, 504)
RETRIES = urllib3.Retry(
    4, redirect=10, status_forcelist=PASSING_FAULTS, backoff_factor=0.3, respect_retry_after_header=False
)
TIMEOUT_SECONDS = 60


def open_http(url: str) -> BinaryIO:
    return io.BufferedReader(_Remote(url), 1 << 16)


def size_by_range(url: str) -> int | None:
    with _get(url, "0-0") as response:
        total = response.headers.get("Content-Range", "").rpartition("/")[2]
        return int(total) if total.isdecimal() else None


class _Remote(io.RawIOBase):
    """One request serves until the next seek. If it breaks off, another goes on from there."""

    def __init__(self, url: str) -> None:
        self._url, self._position = url, 0
        self._response: Any = None

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (
            size_by_range(self._url) or 0 if whence == io.SEEK_END else self._position * whence
        )
        if position != self._position:
            self._hang_up()
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        for _ in range(1 + (RETRIES.total or 0)):
            if self._response is None:
                self._response = _get(self._url, f"{self._position}-" if self._position else None)
                if self._position and self._response.status == 200:
                    break
            try:
                count = 0 if self._response.status == 416 else self._response.readinto(buffer)
                self._position += count
                return count
            except urllib3.exceptions.HTTPError:
                self._hang_up()
        raise RunError(f"{self._url}: the connection broke off")

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _hang_up(self) -> None:
        if self._response is not None:
            self._response.close()
            self._response = None


def _get(url: str, byte_range: str | None) -> Any:
    import urllib.request

    parts = urllib3.util.parse_url(url)
    headers = urllib3.make_headers(basic_auth=parts.auth and urllib.parse.unquote(parts.auth))
    headers |= {"Range": f"bytes={byte_range}"} if byte_range else {}
    proxy = (
        None
        if urllib.request.proxy_bypass(parts.host or "")
        else urllib.request.getproxies().get(parts.scheme or "")
    )
    try:
        response = (urllib3.ProxyManager(proxy) if proxy else urllib3.PoolManager()).request(
            "GET",
            url,
            headers=headers,
            retries=RETRIES,
            timeout=TIMEOUT_SECONDS,
            preload_content=False,
            decode_content=False,
        )
    except urllib3.exceptions.HTTPError as error:
        raise RunError(
            f"{url}: the server keeps failing ({getattr(error, 'reason', None) or type(error).__name__})"
        ) from None
    if response.status in (404, 410):
        raise FileNotFoundError(url)
    if response.status >= 400 and response.status != 416:
        raise PermissionError(0, f"the server refuses it (HTTP {response.status} {response.reason})")
    return response
