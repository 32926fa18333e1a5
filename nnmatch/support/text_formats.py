"""The values of the options that describe a text file. The help needs them, so they stay light."""

import codecs


def text_encoding(name: str) -> str:
    try:
        codecs.lookup(name)
    except LookupError:
        raise ValueError(f"{name!r} is an unknown encoding; try cp1252 or utf-16.") from None
    return name


def field_delimiter(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text.lower(), text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ValueError(f"{text!r} cannot separate fields; give one character, 'tab' or 'space'.")
    return character


def decimal_mark(text: str) -> str:
    if (mark := {"point": ".", "comma": ","}.get(text.lower(), text)) not in (".", ","):
        raise ValueError(f"{text!r} is not a decimal mark; give 'point' or 'comma'.")
    return mark
