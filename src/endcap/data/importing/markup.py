"""Descriptions without their HTML."""

from html.parser import HTMLParser

import polars as pl

_MARKUP = r"</[a-zA-Z]\w*>|<(?i:p|br|hr|img|div|li|meta|!--)\b[^<>]*>|&#?\w+;"
_INLINE = {"a", "b", "em", "font", "i", "small", "span", "strong", "sub", "sup", "u"}


def plain_text(descriptions: pl.Series) -> pl.Series:
    """Text that has no markup stays exactly as it is."""
    marked = descriptions.str.contains(_MARKUP).arg_true()
    return descriptions.clone().scatter(marked, [_Text.of(html) for html in descriptions[marked]])


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []

    @classmethod
    def of(cls, html: str) -> str:
        parser = cls()
        parser.feed(html.replace("<![", "<!"))  # the parser asserts that such a section is one that it knows
        parser.close()
        return " ".join("".join(parser.pieces).split())

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag not in _INLINE:
            self.pieces.append(" ")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem is None:  # else it is a script or a style
            self.pieces.append(data)
