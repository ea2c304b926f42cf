"""The names and the columns of the files in a folder of trends. docs/formats.md describes them."""

import re
from collections.abc import Mapping
from typing import Any

from dmtool.store import FolderLayout, Kind

PAGE = "index.html"
# dmtool's own pages have this tag. A page without it is the user's, and is never replaced.
PAGE_MARK = b'<meta name="generator" content="dmtool">'

# All other files lie in one subfolder, whose name is this prefix and so many hex digits of a digest of its files.
CONTENT_PREFIX = "dmtool-"
CONTENT_DIGITS = 12
CONTENT_NAME = re.compile(rf"{CONTENT_PREFIX}[0-9a-f]{{{CONTENT_DIGITS}}}")

# Version 1 has no table of images.
FOLDER_VERSION = 2

# The fields by which groups are ranked. The cluster is among them because it breaks ties.
GROUP_FIGURES = ("cluster", "count", "hosts", "rising")

# The columns of groups.parquet and members.parquet, with their Arrow types. Both end in those that describe one image.
_IMAGE_COLUMNS = {"width": "i4", "height": "i4", "hash": "u8"}
GROUP_COLUMNS = {"month": "string", **dict.fromkeys(GROUP_FIGURES, "i4"), "url": "string", **_IMAGE_COLUMNS}
MEMBER_COLUMNS = {"url": "string", "month": "string", "cluster": "i4", **_IMAGE_COLUMNS}


def _listed_files(manifest: Mapping[str, Any]) -> list[str]:
    return [f"{manifest['content']}/{name}" for name in manifest["files"]]


LAYOUT = FolderLayout(
    kind=Kind("imtrends folder", FOLDER_VERSION),
    manifest_name="trends.json",
    listed_files=_listed_files,
    foreign_message="{manifest} was not written by dmtool",
)
