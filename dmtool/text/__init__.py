"""The one tokeniser: from UTF-8 to the hashes of words, characters and their n-grams."""
