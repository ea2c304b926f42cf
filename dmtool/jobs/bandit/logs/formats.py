"""The formats of a log of events: how a file shows which one it has, and which parser reads it."""

import re
from dataclasses import replace

from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.io.batch import Batch, Request
from dmtool.io.formats.base import Format, InputSpec, Sniffed, TextFormat
from dmtool.io.formats.columnar import COLUMNAR_FORMATS
from dmtool.io.formats.jsonl import JSON_LINES, JsonLines
from dmtool.io.formats.lines import LineFormat, read_lines, start_with_hash
from dmtool.io.formats.table import TextTable
from dmtool.io.formats.text import TextSplit
from dmtool.io.schema import Schema
from dmtool.io.sniff.sample import Sample
from dmtool.io.sniff.separators import list_separators
from dmtool.io.sources import HEAD_BYTES
from dmtool.io.strings import Strings
from dmtool.jobs.bandit.logs.dsjson import parse_dsjson
from dmtool.jobs.bandit.logs.encoder import MAX_FEATURES
from dmtool.jobs.bandit.logs.events import ParsedBatch
from dmtool.jobs.bandit.logs.spaced import parse_course, parse_yahoo
from dmtool.jobs.bandit.logs.vw import parse_cb, parse_cb_adf
from dmtool.jobs.bandit.settings import Fields

# A line such as `1241160900 109513 0 |user`, perhaps after a byte order mark.
_YAHOO_EVENT = re.compile(rb"^(\xef\xbb\xbf)?\d+[ \t]+\S+[ \t]+\S+[ \t]*\|[uU]ser", re.MULTILINE)

_VW_EVENT = re.compile(
    rb"""
    ^(\xef\xbb\xbf)?
    ( shared[ \t]*\|                    # The context of a --cb_adf example, or else
    | (\d+[ ])* \S*:\S+:[\d.eE-]+       # a label of action:cost:probability,
      ([ ]\d+)* [ \t]+\S*\|             # among any other actions on offer, before the features, or else
    | (\d+[ ])* \d+:[-+\d.eE]+          # a label that touches the bar. Its probability must look like one,
      :(1|[01]?\.[\d.eE-]+) \|          # since a table's line may start with a time such as 09:30:00|.
    )
    """,
    re.MULTILINE | re.VERBOSE,
)

# A line of Vowpal Wabbit's that has a label, such as `2:-1:0.25 | a b`.
_LABELLED_VW_LINE = re.compile(r"[\d ]*\d:\S+:[^|]*\|")

# A line such as `1 2 3:-1:0.25| a b`. Vowpal Wabbit takes a word that touches the bar for a tag. Here that word is the
# label, so whatever wrote the log leaves no space before the bar, and writes no tags.
_LABEL_AT_BAR = re.compile(r"(\d+ )*\d+:[^\s:|]+:[^\s:|]+\|")

# A line of Vowpal Wabbit's formats for conditional contextual bandits and for slates.
_MULTI_SLOT_LINE = re.compile(r"\s*(ccb|slates)\s+(shared|action|slot)\b[^|]*\|")

# Matches up to the end of the last blank line.
_LAST_BLANK_LINE = re.compile(rb".*\n[ \t\r]*\n", re.DOTALL)

# A timestamp, and then a number or an article such as id-560620. Either may be quoted.
_EVENT_START = re.compile(r'\s*"?[\d.]+"?[\s,;]+"?(id-)?[-+.\d]')

# A heading such as `pool_1`, `pool id 2` or `pool...`, which shows a pool that is spread over the line's last cells.
_SPREAD_POOL_NAME = re.compile(r"pool.?(id.?)?(\d+|\.\.\.|…)", re.IGNORECASE)

_DSJSON_KEYS = {"_label_cost", "c"}
_MULTI_SLOT_KEYS = {"_outcomes", "c"}


class FixedLayout(Format):
    """A format that is made for click logs, and so has no columns for a user to name. Any other is a table.

    Attributes:
        is_textbook: Its logs are those that LinUCB was designed for, so policies learn from them with no scaling.
    """

    is_textbook = False

    def check(self, fields: Fields) -> None:
        """Refuse, before any batch is read, the fields that a file of this format cannot be read with."""

    def parse(self, batch: Batch, fields: Fields) -> ParsedBatch:
        """Return the events in a batch of this format, and reject its bad records."""
        raise NotImplementedError


class DsJson(JsonLines, FixedLayout):
    """Vowpal Wabbit's DSJSON. It is JSON Lines, but its keys are fixed, and are no columns for a user to name."""

    is_table = False

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed | None:
        """Take any JSON Lines, so that they are parsed only once, but call them DSJSON only if they have its keys."""
        if spec.options.format != "dsjson" and not self.recognises(sample, spec):
            return None
        schema = JSON_LINES.sniff_keys(sample, spec)
        if _MULTI_SLOT_KEYS.issubset(schema.names or ()):
            raise _multi_slot_refusal(sample)
        if _DSJSON_KEYS.issubset(schema.names or ()):
            schema = replace(schema, format=self)
        return Sniffed(schema)

    def parse(self, batch: Batch, fields: Fields) -> ParsedBatch:
        return parse_dsjson(batch)


class EventLines(LineFormat, FixedLayout):
    """A log with an event a line. No event starts with `#`."""

    def are_comments(self, lines: Strings) -> Array:
        return start_with_hash(lines)


class YahooLog(EventLines):
    """Yahoo's R6A and R6B: `timestamp article click |user features |article features ...`."""

    name = "yahoo"
    title = "Yahoo's R6 lines"
    is_textbook = True

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed | None:
        if spec.options.format:
            is_yahoo = spec.options.format in ("r6a", "r6b")
        else:
            is_yahoo = bool(_YAHOO_EVENT.search(sample.text[:HEAD_BYTES]))
        if not is_yahoo:
            return None
        return Sniffed(Schema(sample.name, self), _end_of_lines(sample, _count_titles(sample)))

    def parse(self, batch: Batch, fields: Fields) -> ParsedBatch:
        return parse_yahoo(batch)


class VwLines(EventLines):
    """Vowpal Wabbit's --cb text, which has an event a line.

    Attributes:
        has_tags: A word that touches the bar is a tag, and no action.
    """

    name = "cb"
    title = "Vowpal Wabbit's --cb lines"
    has_tags = True

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed | None:
        if sample.lines and _MULTI_SLOT_LINE.match(sample.lines[0]):
            raise _multi_slot_refusal(sample)
        if not _is_vowpal_wabbit(sample, spec):
            return None
        # In --cb_adf text at most every other line has a label, and here nearly all do. Two thirds lies between.
        lines = [line for line in sample.lines if not line.startswith("#")]
        labelled = sum(bool(_LABELLED_VW_LINE.match(line)) for line in lines)
        if 3 * labelled <= 2 * len(lines):
            return None
        is_untagged = any(map(_LABEL_AT_BAR.match, lines)) and not any(map(_ends_with_tag, lines))
        return Sniffed(Schema(sample.name, UntaggedVwLines() if is_untagged else self))

    def parse(self, batch: Batch, fields: Fields) -> ParsedBatch:
        return parse_cb(batch, has_tags=self.has_tags)


class UntaggedVwLines(VwLines):
    """Vowpal Wabbit's --cb text with no space before the bar, as in `1 2:-1:0.25 3| a b`, where 3 is an action."""

    has_tags = False


class VwExamples(TextFormat, FixedLayout):
    """Vowpal Wabbit's --cb_adf text. An event has a line for each action, and a blank line ends it."""

    name = "vw"
    title = "Vowpal Wabbit's --cb_adf text"

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed | None:
        return Sniffed(Schema(sample.name, self)) if _is_vowpal_wabbit(sample, spec) else None

    def find_cut(self, block: bytes) -> int:
        blank_line = _LAST_BLANK_LINE.match(block)
        return blank_line.end() if blank_line else 0

    def read(self, split: TextSplit, request: Request, only: Array | None) -> Batch:
        """Return every line. Bad ones and comments stay, since the parser must see which event each belongs to."""
        return read_lines(split.data(), split.schema, only)

    def parse(self, batch: Batch, fields: Fields) -> ParsedBatch:
        return parse_cb_adf(batch)


class EventTable(TextTable):
    """A text table of events, with a header. Without one it could not be told from the course's layout."""

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed | None:
        if spec.options.format not in (None, "csv"):
            return None
        table = self.sniff_columns(sample, spec)
        if spec.options.format:
            return table
        schema = table.schema
        # With spaces between its words, a title might pass for a header, so then it needs a name that events have.
        has_header = bool(schema.names) and schema.separator != " "
        has_columns = has_header or spec.names_a_column or bool(schema.named(*spec.header_names))
        has_spread_pool = any(_SPREAD_POOL_NAME.fullmatch(name) for name in schema.names or ())
        return table if has_columns and not has_spread_pool else None


class CourseLog(EventLines):
    """The course's `timestamp u1 ... u6 shown_id click pool_id ...`. Any log that is nothing else is taken for it."""

    name = "course"
    title = "lines in the course's layout"
    has_separator = True
    is_textbook = True

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed:
        titles = _count_titles(sample)
        events = sample[titles:]
        text = "\n".join(events.lines)
        # Without semicolons, the separator is the mark after the timestamp, which `list_separators` takes for an id.
        separator = ";" if ";" in text else list_separators(events).after_id
        if separator == "\t":  # A space stands for any white space.
            separator = " "
        has_decimal_commas = separator != "," and text.count(",") > text.count(".")
        schema = Schema(sample.name, self, separator=separator, decimal="," if has_decimal_commas else ".")
        return Sniffed(schema, _end_of_lines(sample, titles))

    def check(self, fields: Fields) -> None:
        require(
            1 <= fields.user_features <= MAX_FEATURES, f"--user-features must be from 1 to {MAX_FEATURES:,}"
        )

    def parse(self, batch: Batch, fields: Fields) -> ParsedBatch:
        return parse_course(batch, fields.user_features)


LOG_FORMATS = (*COLUMNAR_FORMATS, DsJson(), YahooLog(), VwLines(), VwExamples(), EventTable(), CourseLog())


def _is_vowpal_wabbit(sample: Sample, spec: InputSpec) -> bool:
    """Return whether --format, or else any of the first lines, says that a log is Vowpal Wabbit's text."""
    if spec.options.format:
        return spec.options.format == "vw"
    return bool(_VW_EVENT.search(sample.text[:HEAD_BYTES]))


def _ends_with_tag(line: str) -> bool:
    """Return whether the word that touches a line's first bar can be nothing but a tag."""
    word = line.partition("|")[0].rpartition(" ")[2]
    return bool(word) and not word.partition(":")[0].isdecimal()


def _multi_slot_refusal(sample: Sample) -> InputError:
    return InputError(
        f"{sample.name} has Vowpal Wabbit's multi-slot format (CCB or slates), in which an event shows several "
        "articles; dmtool judges one article an event, so export one slot as --cb_adf text or as a table"
    )


def _count_titles(sample: Sample) -> int:
    """Return how many lines of titles stand above the first event.

    If any of those lines starts with a digit, they are taken for bad events and not for titles, and the count is 0.
    """
    first_event = next((place for place, line in enumerate(sample.lines) if _EVENT_START.match(line)), 0)
    if any(line.lstrip()[:1].isdigit() for line in sample.lines[:first_event]):
        return 0
    return first_event


def _end_of_lines(sample: Sample, count: int) -> int:
    """Return the offset past the sample's first `count` lines."""
    return sample.ends[count - 1] if count else 0
