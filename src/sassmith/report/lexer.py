"""The Pygments lexer for .sass text. It is named `sassmith`, since `sass` is the stylesheet language."""

from __future__ import annotations

from typing import ClassVar

from pygments.lexer import RegexLexer, bygroups, default
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text, Whitespace

_NAME = r"[A-Za-z_$][\w$#]*"
_COMMENTS = [(r"//.*", Comment.Single), (r"/\*.*?\*/", Comment.Multiline)]
_VALUES = [
    (r"[ \t]+", Whitespace),
    *_COMMENTS,
    (r'x?"(\\.|[^"\\\n])*"', String),
    (r"0x[0-9a-fA-F]+", Number.Hex),
    (r"\d+(\.\d+)?(e[+-]?\d+)?(?!\w)|(INF|[QS]?NAN)\b", Number),
]


class SassLexer(RegexLexer):
    name = "SASS (sassmith)"
    aliases: ClassVar[list[str]] = ["sassmith", "nvsass"]
    filenames: ClassVar[list[str]] = []

    tokens: ClassVar = {
        "root": [
            (r"\s+", Whitespace),
            *_COMMENTS,
            (r"\[B[-0-5]{6}:R[-0-6]:W[-0-6]:[-Y]:S\d\d?\]", Comment.Preproc),
            (r"[\w.$#]+:", Name.Label),
            (r"\.[\w.]+", Keyword.Declaration, "directive"),
            (r"@!?[\w$]+", Name.Decorator),
            (r"([A-Za-z_]\w*)((?:\.\w+)*)", bygroups(Keyword, Name.Attribute), "operands"),  # type: ignore[no-untyped-call]
            (r".", Text),
        ],
        "operands": [
            (r";", Punctuation, ("#pop", "marks")),
            *_VALUES,
            (r"`\([^)\n]*\)", Name.Label),
            (r"(U?R(\d+|Z)|U?P(\d|T)|S?B\d+|SR_\w+(\.[XYZ]\b)?|SRZ)\b", Name.Variable),
            (r"\.\w+", Name.Attribute),
            (rf"{_NAME}|\d\w*", Name),
            (r"[-+~!|@=*]", Operator),
            (r"[^\w\s]", Punctuation),
            default("#pop"),
        ],
        "marks": [(r".+", Comment), default("#pop")],
        "directive": [*_VALUES, (r"[\w.$#]+", Name), (r"[^\w\s]", Punctuation), default("#pop")],
    }
