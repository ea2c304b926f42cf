"""A host is a registered domain, so that one site cannot own a month through its subdomains."""

import functools
import re
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Engine, Stored
from dmtool.io import Strings
from dmtool.jobs.imtrends.table import Images

_HOST = re.compile(r"\w+://(?:[^/?#]*@)?(\[[^\]]*\]|[^/?#:]*)")


def find_hosts(engine: Engine, images: Images) -> Stored:
    """Each row's, hashed."""
    hosts = engine.scratch.allocate((len(images.rows),), np.uint64)
    engine.run(partial(_fill, images, hosts), images.tasks())
    return hosts


def host_of(url: str) -> str:
    found = _HOST.match(url)
    return _registered(found[1]) if found else ""


def _fill(images: Images, hosts: Stored, span: slice) -> None:
    hosts[span].write(Strings.of(map(host_of, images.urls.load()[span].tolist())).hashes())


@functools.lru_cache(1 << 18)
def _registered(name: str) -> str:
    name = name.lower().rstrip(".")
    is_address = name.startswith("[") or name.replace(".", "").isdecimal()
    return name if is_address else _suffixes().privatesuffix(name) or name


@functools.cache
def _suffixes() -> Any:
    """The list that comes with the library. Nothing is fetched."""
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()
