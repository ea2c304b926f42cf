"""--help, with a command's options grouped by topic."""

import re
from collections import defaultdict
from typing import Any

from typer.core import TyperCommand

METHOD = "Method"  # This is the topic of every option that no other topic claims.

# Each topic has a pattern for the long names of its options. The first that matches wins.
TOPICS = {
    "Other collections": r"against.*|index|update|batch|remove",
    "Output": r"output|emit|json|keep-columns|scores|probabilities|weights|representatives|log"
    r"|best-policy|add-to|top|limit",
    "Judging": r"test|test-labels|holdout|truth|folds|baseline|repeats|target-propensity-column|.*propensities",
    "Input": r"format|encoding|skip-bad|include|header|decimal|columns|.*-column|.*-field|labels|categorical"
    r"|user-features|missing-feedback|articles|date|max-bytes|max-pixels|min-size|embed.*",
    "Summary and gates": r"summary|require|report|quiet",
    "Running": r"workers|scheduler|scratch|checkpoint|seed|help",
}
_SECTION_ORDER = (
    "Arguments",
    METHOD,
    "Input",
    "Other collections",
    "Judging",
    "Output",
    "Summary and gates",
    "Running",
)


class GroupedHelpCommand(TyperCommand):
    """A command whose --help has a section for each topic."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                records[topic_of(parameter)].append(record)
        for topic in _SECTION_ORDER:
            if topic in records:
                with formatter.section(topic):
                    formatter.write_dl(records[topic])


def topic_of(parameter: Any) -> str:
    """Return the heading under which --help lists an argument or an option."""
    if parameter.param_type_name == "argument":
        return "Arguments"
    name = max(parameter.opts, key=len).lstrip("-")
    for topic, pattern in TOPICS.items():
        if re.fullmatch(pattern, name):
            return topic
    return METHOD
