"""The one tokeniser of natural language. It turns UTF-8 into the hashes of words, characters and their n-grams.

Saved indexes and models hold these hashes, so their values must never change.
"""
