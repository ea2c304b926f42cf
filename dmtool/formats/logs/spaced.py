"""The course's layout, and Yahoo's R6A and R6B."""

import itertools
import re
from dataclasses import dataclass, replace

import numpy as np

from dmtool.formats.lines import Lines
from dmtool.formats.logs.events import Part, checked_part, select
from dmtool.formats.splits import Split
from dmtool.kernels.events import BAD_CLICK, BAD_FEATURE, BAD_TIME, NO_USER, hash_after_bars, parse_events
from dmtool.kernels.hashing import encode, hash_spans
from dmtool.kernels.policies import Events
from dmtool.kernels.text import hash_tokens
from dmtool.storage import Array, Scratch

_FAULTS = {
    BAD_TIME: "the timestamp is not a number",
    BAD_FEATURE: "a user feature is missing or not a number",
    BAD_CLICK: "the click is not 0 or 1",
    NO_USER: "expected |user after the click",
}
_ARTICLE_FEATURE = re.compile(r"(?<!\S)(\d{1,9}):([-+]?(?:\d{1,20}\.?\d*|\.\d+)(?:[eE][-+]?\d)?\d?)(?!\S)")
_EVENT_START = re.compile(r'\s*"?[\d.]+"?[\s,;]+"?(id-)?[-+.\d]')


@dataclass(frozen=True)
class SpacedReader:
    width: int  # 0 for Yahoo.
    separator: str = " "
    decimal: str = "."

    @classmethod
    def for_lines(cls, lines: Lines, width: int) -> tuple["SpacedReader", int]:
        """The reader, and the number of title lines."""
        sample = lines.sample()
        titles = len(list(itertools.takewhile(lambda line: not _EVENT_START.match(line), sample)))
        titles = (
            titles
            if titles < len(sample) and not any(line.lstrip()[0].isdigit() for line in sample[:titles])
            else 0
        )
        events = "\n".join(sample[titles:]) if width else ""
        separator = ";" if ";" in events else "," if re.match(r'\s*"?[\d.]+"?,', events) else " "
        decimal = "," if separator != "," and events.count(",") > events.count(".") else "."
        return cls(width, separator, decimal), int(lines.numbers[titles]) if titles else 0

    def read(self, scratch: Scratch, split: Split) -> list[Part]:
        lines = Lines(split)
        lines.keep(~np.isin(lines.data[lines.starts], list(b"#")))
        data, count = lines.data, len(lines)
        numbers, spans, offsets = (
            np.empty((count, 2)),
            np.empty((count, 3), np.int64),
            np.zeros(count + 1, np.int64),
        )
        features, values = np.empty(len(data) // 2, np.uint64), np.empty(len(data) // 2)
        marks = ord(self.separator), ord(self.decimal)
        faults = parse_events(
            data, lines.starts, lines.ends, self.width, *marks, numbers, spans, features, values, offsets
        )
        none = np.full(count, np.nan)
        events = Events(
            numbers[:, 0],
            none,
            numbers[:, 1],
            none,
            none,
            none,
            none,
            offsets,
            features[: offsets[-1]],
            values[: offsets[-1]],
        )
        if faults.any():
            is_good = faults == 0
            is_empty = [not lines.text(line).strip(' \t,;"') for line in np.flatnonzero(faults).tolist()]
            faults[np.flatnonzero(faults)[is_empty]] = 0
            if faults.any():
                lines.tally.reject(
                    lines.numbers[faults > 0], _FAULTS[faults[faults.astype(bool).argmax()]] + self.hint
                )
            lines.keep(is_good)
            events, spans = select(events, is_good), spans[is_good]
        shown_starts, shown_ends, pool_starts = spans.T.copy()

        # Pools change slowly: read each once.
        pool_lines, pools = encode(hash_spans(data, pool_starts, lines.ends))
        starts, ends = pool_starts[pool_lines], lines.ends[pool_lines]
        hashes = np.empty((ends - starts).sum() // 2 + 1, np.uint64)
        pool_offsets = (
            hash_tokens(data, starts, ends, marks[0], hashes)
            if self.width
            else hash_after_bars(data, starts, ends, hashes)
        )
        listed = pool_offsets[-1]
        firsts, codes = encode(np.append(hashes[:listed], hash_spans(data, shown_starts, shown_ends)))
        entries = self._entries(data, starts, ends, pool_offsets, firsts[firsts < listed])
        strays = [
            _text(data, shown_starts[event], shown_ends[event]) for event in firsts[firsts >= listed] - listed
        ]
        feature_firsts, feature_codes = encode(events.features)

        arms = [name for name, _ in entries] + strays
        names = list(map(str, events.features[feature_firsts].tolist()))
        events = events._replace(
            shown=codes[listed:],
            pools=pools,
            pool_offsets=pool_offsets,
            pool_arms=codes[:listed],
            features=feature_codes,
        )
        part = checked_part(scratch, events, lines.numbers, lines.tally, arms, names)
        articles = {
            name: {index: float(value) for index, value in _ARTICLE_FEATURE.findall(rest)}
            for name, rest in entries
            if rest
        }
        return [replace(part, width=self.width or None, articles=articles)]

    @property
    def hint(self) -> str:
        return (
            f"; expected a timestamp, {self.width} features (see --user-features), an id, a click and a pool"
            if self.width
            else ""
        )

    def _entries(
        self, data: Array, starts: Array, ends: Array, offsets: Array, places: Array
    ) -> list[tuple[str, str]]:
        """The id, and any text after it, at each of these places in the pools."""
        entries = []
        for pool, own in itertools.groupby(
            places.tolist(), lambda place: offsets.searchsorted(place, "right") - 1
        ):
            text = _text(data, starts[pool], ends[pool])
            if self.width:
                found = re.findall(
                    r"([^\0- ]+)()" if self.separator == " " else rf'([^\0- "[\]{self.separator}]+)()', text
                )
            else:
                found = re.findall(r'\|[\0- "]*([^\0- "|]+)([^|]*)', text)
            entries += [found[place - offsets[pool]] for place in own]
        return entries


def _text(data: Array, start: int, end: int) -> str:
    return data[start:end].tobytes().decode()
