"""The function words of English, which say nothing of what a text is about.

Weighting by rarity does not remove them from short texts, where "how" and "with" are as rare as the names of topics.
"""

_ARTICLES_AND_QUANTIFIERS = """
    a an the this that these those each every either neither some any no all both few many much more most less least
    other others another such same own several enough
"""
_PRONOUNS = """
    i me my mine myself we us our ours ourselves you your yours yourself yourselves he him his himself she her hers
    herself it its itself they them their theirs themselves one someone anyone everyone somebody anybody everybody
    nobody none something anything everything nothing who whom whose which what whatever whoever
"""
_AUXILIARY_VERBS = """
    am is are was were be been being have has had having do does did doing done can cannot could may might must shall
    should will would get gets got getting
"""
_PREPOSITIONS = """
    about above across after against along among around as at before behind below beside between beyond by down during
    except for from in inside into of off on onto out over per since through throughout till to toward towards under
    until up upon via with within without
"""
_CONJUNCTIONS = """
    and or but nor so yet if then than because although though unless while whereas whether when whenever where
    wherever why how however therefore thus else
"""
_ADVERBS = """
    not also too very just only even still already again ever never always often sometimes here there now once quite
    rather really almost perhaps please
"""
# Words are cut at an apostrophe, so "don't" and "we've" leave these.
_PARTS_OF_CONTRACTIONS = """
    s t m d ll re ve don doesn didn isn aren wasn weren hasn haven hadn couldn shouldn wouldn
"""

STOP_WORDS = frozenset(
    word
    for words in (
        _ARTICLES_AND_QUANTIFIERS,
        _PRONOUNS,
        _AUXILIARY_VERBS,
        _PREPOSITIONS,
        _CONJUNCTIONS,
        _ADVERBS,
        _PARTS_OF_CONTRACTIONS,
    )
    for word in words.split()
)
