"""What a record says about its image."""

import base64
import hashlib
import io
import re
from dataclasses import dataclass

from dmtool.errors import ignoring_damage
from dmtool.io.formats.warc import Record
from dmtool.jobs.imtrends.dates import NO_MONTH, month_at, time_of

IMAGE_NAME = re.compile(
    r".*\.(jpe?g|jpe|jfif|a?png|gif|webp|bmp|ico|avif|svg|tiff?|heic|jxl)", re.IGNORECASE | re.DOTALL
)
IMAGE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|....ftyp(avi[fs]|hei[cx]|mif1)|BM....\0\0\0\0|\0\0\1\0.\0|II\*\0|MM\0\*"
    rb"|\xff\x0a|....JXL |(<\?xml[^>]*>)?\s*(<!DOCTYPE svg|<svg)",
    re.DOTALL,
)
SNIFFED_BYTES = 256
CLOCK_ERROR = 86_400  # Seconds.

_GENERIC_TYPE = re.compile(
    r"$|text/plain|[^/]*$|.*(octet|unknown|binary|download|\*|null|/(x-)?(jpe?g|png|gif|webp|image))"
)
_CRAWLERS_OWN = re.compile(r"(urn|screenshot|thumbnail|metadata):")
_WHOLE_RANGE = re.compile(r"bytes[ =]0-(\d+)/(\d+)")
_NOTHING = [hashlib.new(name, usedforsecurity=False).digest() for name in ("sha1", "sha256", "md5")]
# A record of "not modified" may carry the digest of its own empty body.
_EMPTY_DIGESTS = {
    form.lower().rstrip("=") for d in _NOTHING for form in (d.hex(), base64.b32encode(d).decode())
}


@dataclass(frozen=True)
class Sighting:
    url: str
    month: int  # When it was last modified.
    content_type: str = ""
    crawled: int = 0  # Unix times; 0 for none.
    original_time: int = 0  # When a revisit's original was crawled, or else `crawled`.
    digest: str = ""
    refers_to: str = ""  # The URL of a revisit's original. Empty for any other record.
    flaw: str = ""  # A reason for dropping it.
    is_file: bool = False

    @property
    def is_surely_image(self) -> bool:
        return self.content_type.startswith("image") or bool(IMAGE_NAME.fullmatch(self.url.partition("?")[0]))


def sighting(record: Record, most: int) -> tuple[Sighting, bytes] | None:
    """For whatever may be an image; with its bytes, up to one past `most`."""
    fields, kind = record.fields, record.fields.get("warc-type")
    if kind not in ("response", "resource", "revisit"):
        return None
    status, headers = record.http()
    stated = (
        headers.get("content-type", "") if status or kind == "revisit" else fields.get("content-type", "")
    )
    content_type, url = stated.strip("\"'").lower(), fields.get("warc-target-uri", "")
    if not (content_type.startswith("image") or _GENERIC_TYPE.match(content_type)):
        return None
    is_revisit = kind == "revisit" or status == "304"
    data = (
        b"" if is_revisit else payload(record, headers, most, is_sniffed=not content_type.startswith("image"))
    )
    if data is None:
        return None
    crawled, modified = time_of(fields.get("warc-date")), time_of(headers.get("last-modified"))
    digest = fields.get("warc-payload-digest", "").lower()
    seen = Sighting(
        url,
        NO_MONTH if crawled and modified > crawled + CLOCK_ERROR else month_at(modified),
        content_type,
        crawled,
        time_of(fields.get("warc-refers-to-date")) or crawled,
        "" if digest.partition(":")[2].rstrip("=") in _EMPTY_DIGESTS else digest,
        (fields.get("warc-refers-to-target-uri", "").strip("<>") or url or " ") * is_revisit,
        _flaw(url, status, headers),
    )
    return None if is_revisit and seen.flaw and not seen.is_surely_image else (seen, data)


def payload(record: Record, headers: dict[str, str], most: int, is_sniffed: bool = False) -> bytes | None:
    """The body as a browser gets it, up to one byte past `most`. None if it `is_sniffed`, and is no image."""
    coding, is_chunked = (
        headers.get("content-encoding", "").lower(),
        "chunked" in headers.get("transfer-encoding", "").lower(),
    )
    body = record.read(1 << 14 if is_sniffed else most + 1 + most // 8 * is_chunked)
    if is_sniffed:
        if not IMAGE_START.match(_decoded(body, coding, is_chunked, SNIFFED_BYTES)):
            return None
        body += record.read(most + most // 8)
    return _decoded(body + record.continuation(most), coding, is_chunked, most + 1)


def _flaw(url: str, status: str, headers: dict[str, str]) -> str:
    if status == "206":
        whole = _WHOLE_RANGE.match(headers.get("content-range", ""))
        return "" if whole and int(whole[1]) + 1 == int(whole[2]) else "partial"
    if _CRAWLERS_OWN.match(url):
        return "screenshot"
    return "" if status in ("", "200", "203", "304") else "unsuccessful"


def _decoded(body: bytes, coding: str, is_chunked: bool, most: int) -> bytes:
    """Some crawlers keep the headers of codings that they have undone. Such a body is taken as it is."""
    body = _unchunked(body) if is_chunked else body
    if coding and not IMAGE_START.match(body):
        from urllib3 import HTTPResponse

        with ignoring_damage():
            return HTTPResponse(io.BytesIO(body), {"content-encoding": coding}, preload_content=False).read(
                most
            )
    return body[:most]


def _unchunked(body: bytes) -> bytes:
    chunks, at = [], 0
    while (line := _CHUNK.match(body, at)) and (size := int(line[1], 16)):
        chunks.append(body[line.end() : (at := line.end() + size)])
    return b"".join(chunks) if chunks else body


_CHUNK = re.compile(rb"(?:\r?\n)?([0-9a-fA-F]{1,10})[ \t]*(?:;[^\r\n]*)?\r?\n")
