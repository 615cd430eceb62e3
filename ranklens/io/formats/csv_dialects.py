"""Rewrite other programs' spellings of delimited text as standard CSV, a block at a time.

Every line stays where it was, so that errors can still give its number.
"""

import re
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from ranklens.io.formats.header import NUMBER, TREC_RUN, Header, fields_of

_DOUBLED = r'"(?:[^"]|"")*'  # a quoted field up to its closing quote, as the standard has it
_ESCAPED = r'"(?:[^"\\]|\\.)*'  # as Spark has it
_QUOTED_FIELD = re.compile(rb'"((?:[^"\\]++|\\.)*+)("?)', re.DOTALL)
_ESCAPE = re.compile(rb'\\([\\"])')
_COMMENT = (b"#", "\ufeff#".encode())
_NUMBER = re.compile(NUMBER.encode())


class Unclear(Exception):
    """A line could be read in more than one way."""

    def __init__(self, lines_before: int, problem: str) -> None:
        self.lines_before = lines_before
        self.problem = problem


def standard(data: bytearray, header: Header) -> bytearray:
    if header.separator == " ":
        data = _single_spaced(data, header)
    if b"\\" in data and escapes_quotes(data, header):
        # Where only this block gives a sign of Spark, `\\` in other blocks stays as it is. So it
        # does in this one's other fields, for a value must not depend on its block.
        return bytearray(_QUOTED_FIELD.sub(partial(_doubled, header.escapes_quotes), data))
    return data


def _single_spaced(data: bytearray, header: Header) -> bytearray:
    """As trec_eval does, a TREC file's comments and further fields are passed over."""
    rows = [line.split() for line in data.splitlines()]
    width, is_run = len(header.names), header.names == TREC_RUN
    for number, fields in enumerate(rows if header.is_trec else []):
        if fields and fields[0].startswith(_COMMENT) and not _is_hashtag(fields):
            fields.clear()
        elif len(fields) > width:
            # A space in an id moves the fields to the right, and a number into the last place.
            shifted = _NUMBER.fullmatch(fields[width - 1]) or not is_run
            if shifted and not fields[width].startswith(b"#"):
                raise Unclear(
                    number,
                    f"{len(fields)} fields where TREC has {width}. An id cannot hold a space "
                    "there, so use CSV for such ids.",
                )
            del fields[width:]
    return bytearray().join(b" ".join(fields) + b"\n" for fields in rows)


def _is_hashtag(fields: list[bytearray]) -> bool:
    """A row whose query starts with `#`. If it was meant as a comment, it matches no query."""
    is_row = len(fields) > 3 and bytes(fields[1]) in (b"Q0", b"0") and _NUMBER.fullmatch(fields[3])
    return bool(is_row) and not fields[0].endswith(b"#")


def escapes_quotes(data: bytes | bytearray, header: Header) -> bool:
    """Whether a quote inside a field is `\\"`, as Spark writes it. The standard doubles it.

    In standard text `\\"` also ends a field such as `"C:\\"`. The rule that holds is the one under
    which every quote opens a field, closes one or is escaped.
    """
    if b'\\"' not in data:
        return header.escapes_quotes
    end = rf"\x{ord(header.separator):02x}\r\n"
    bare, with_stray_quotes = f'[^"{end}]*', f'(?:[^"{end}][^{end}]*)?'

    def follows(quoted: str, unquoted: str, may_be_cut: bool) -> bool:
        field = f'(?:{quoted}"|{unquoted})'
        last = f"(?:{field}|{quoted})" if may_be_cut else field
        pattern = rf"(?s)\A(?:{field}[{end}])*{last}\z"
        return bool(pc.match_substring_regex(pa.scalar(bytes(data)), pattern).as_py())

    if not header.escapes_quotes and follows(_DOUBLED, bare, may_be_cut=False):
        return False
    if follows(_ESCAPED, bare, may_be_cut=True):
        return True
    doubtful = re.search(rf'(?:^|[{end}])"[^"\n]*\\"'.encode(), data)
    if not doubtful or follows(_DOUBLED, with_stray_quotes, may_be_cut=True):
        return False
    raise Unclear(
        data.count(b"\n", 0, doubtful.end()),
        "a backslash stands before a quote, but the lines near it do not all escape quotes in one "
        "way. Write the file with doubled quotes (in Spark, escape='\"'), or as Parquet.",
    )


def _doubled(every_field: bool, field: re.Match[bytes]) -> bytes:
    if (b"\\" if every_field else b'"') not in field[1]:
        return field[0]
    return b'"' + _ESCAPE.sub(rb"\1", field[1]).replace(b'"', b'""') + field[2]


def blank_repeated_headers(data: bytearray, header: Header) -> bool:
    """Files joined by `cat` each bring their header. Says whether there was one."""
    names = sorted(filter(None, header.names))
    if not all(name.encode() in data for name in names):
        return False

    def blanked(line: re.Match[bytes]) -> bytes:
        text = line[0].decode("utf-8-sig", errors="replace")
        fields = [field.strip() for field in fields_of(text, header.separator)]
        if sorted(filter(None, fields)) != names:
            return line[0]
        if any(ours != theirs for ours, theirs in zip(header.names, fields, strict=False)):
            raise Unclear(
                data.count(b"\n", 0, line.start()),
                "the header is repeated with its columns in another order. Name the files that "
                "were joined here one by one.",
            )
        return b""

    # pandas leaves the first name empty.
    opening = f'(?m)^(?:\ufeff)?[ ",;\t]*(?:{"|".join(map(re.escape, names))})[^\r\n]*'
    size = len(data)
    data[:] = re.sub(opening.encode(), blanked, data)
    return len(data) < size
