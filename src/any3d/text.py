"""Turning the bytes of a user's text file into text."""

import json

import charset_normalizer


def decode_text(data: bytes) -> str:
    """Unicode in any of its forms, with or without a byte-order mark, or else Western text. Lines end in \\n.

    The candidates are few on purpose. Among all encodings, a short file that is plain UTF-8 is sometimes misread.
    """
    text, _ = decode(data, ["utf_8", json.detect_encoding(data), "cp1252", "latin_1"])
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode(data: bytes, candidates: list[str]) -> tuple[str, str | None]:
    """The text in the encoding that fits best, and that encoding. If none fits, they are empty and None."""
    match = charset_normalizer.from_bytes(
        data, cp_isolation=candidates, threshold=100, preemptive_behaviour=False
    ).best()
    return (str(match), match.encoding) if match else ("", None)
