"""The terms of a product's title and description: words, entities, and the attitude taken to them."""

import unicodedata
from collections.abc import Iterator
from itertools import groupby
from typing import Annotated

import Stemmer
from icu4py.breakers import SentenceBreaker, WordBreaker
from pydantic import AfterValidator

LANGUAGES = ("none", *Stemmer.algorithms())
_CLEAR_POLARITY = 0.1


def _has_a_stemmer(language: str) -> str:
    if language not in LANGUAGES:
        raise ValueError(f"choose from {', '.join(LANGUAGES)}")
    return language


Language = Annotated[str, AfterValidator(_has_a_stemmer)]


class Analyser:
    """ICU finds the words, also in scripts that put no space between them. `language` chooses the stemmer."""

    def __init__(self, language: str) -> None:
        self._stemmer = None if language == "none" else Stemmer.Stemmer(language)
        self._rates_sentiment = language == "english"

    def terms(self, title: str, description: str) -> Iterator[tuple[str, str]]:
        """A field and a term for each occurrence. The title's words are the product's keywords."""
        keywords = _with_pairs(self._stems(_tokens(title)))
        yield from (("title", word) for word in keywords)
        for sentence in SentenceBreaker(description, "und") if description else ():
            tokens = _tokens(sentence)
            words = _with_pairs(self._stems(tokens))
            entities = [" ".join(self._stems(name)) for name in _names(tokens)]
            yield from (("description", word) for word in words)
            yield from (("entity", entity) for entity in entities)
            topics = {*entities, *set(words).intersection(keywords)}
            if topics and self._rates_sentiment and (attitude := _attitude(sentence)):
                yield from (("sentiment", attitude + topic) for topic in topics)

    def _stems(self, tokens: list[str]) -> list[str]:
        words = [token.casefold() for token in tokens if token[0].isalnum()]
        return self._stemmer.stemWords(words) if self._stemmer else words


def _tokens(text: str) -> list[str]:
    """Words and punctuation."""
    return [token for token in WordBreaker(unicodedata.normalize("NFKC", text), "und") if not token.isspace()]


def _with_pairs(words: list[str]) -> list[str]:
    """ICU leaves East Asian compounds whole, so those also count by each pair of adjacent characters."""
    compounds = (word for word in words if len(word) > 2 and unicodedata.east_asian_width(word[0]) == "W")
    return words + [word[at : at + 2] for word in compounds for at in range(len(word) - 1)]


def _names(tokens: list[str]) -> Iterator[list[str]]:
    """Runs of capitalised words. One alone at the start of a sentence is more likely an ordinary word."""
    for position, (capitalised, run) in enumerate(groupby(tokens, lambda token: token[0].isupper())):
        name = list(run)
        if capitalised and (position or len(name) > 1):
            yield name
        if capitalised and not position and len(name) > 1:  # as in "This Acme kettle"
            yield name[1:]


def _attitude(sentence: str) -> str:
    from textblob.en import polarity  # slow to import, and a catalogue with no descriptions never needs it

    value = polarity(sentence)
    return "" if abs(value) < _CLEAR_POLARITY else "+" if value > 0 else "-"
