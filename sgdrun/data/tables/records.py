"""Where the records of delimited text end, and how many cells each has.

Polars reads the cells, but it would pad a short row and let a stray quotation mark swallow lines, both in silence.
So it gets only text whose lines have been accounted for here: a record on each line, and no quoting.

A quotation mark opens a quoted cell only at the start of a cell. Within one, two marks stand for one.
"""

from dataclasses import dataclass

import numpy as np

from sgdrun.data.rows import Array

SPACES = " "  # as a separator: any run of spaces and tabs
UNIT = "\x1f"  # the separator that replaces the file's own, where cells may hold that
LINE_FEED, QUOTE, SPACE, TAB = b'\n" \t'


@dataclass
class Records:
    text: bytes
    separator: str  # in `text`
    starts: Array  # of each record in `text`, and the end of the last
    widths: Array
    lines: Array  # the first line of each record in the file, and the line after the last
    unclosed: bytes  # what follows them in the block: a record whose quoted cell has not ended

    def __len__(self) -> int:
        return len(self.widths)

    def line(self, number: int) -> bytes:
        return self.text[self.starts[number] : self.starts[number + 1]]

    def cells(self, number: int) -> list[str]:
        return [cell.strip() for cell in self.line(number).decode().split(self.separator)]

    def text_of(self, chosen: Array) -> bytes:
        if chosen.all():
            return self.text
        return np.frombuffer(self.text, np.uint8)[np.repeat(chosen, np.diff(self.starts))].tobytes()


def split_records(block: bytes, separator: str, first_line: int = 1) -> Records:
    """`block` is whole lines, without NUL bytes."""
    codes = np.frombuffer(block, np.uint8)
    line_ends = np.flatnonzero(codes == LINE_FEED)
    if QUOTE not in block and separator != SPACES:
        text, closing, unclosed = block, np.arange(len(line_ends)), b""
    else:
        text, closing = _unquoted(codes, separator, line_ends)
        unclosed = block[line_ends[closing[-1]] + 1 :] if len(closing) else block
        codes, separator = np.frombuffer(text, np.uint8), UNIT
        line_ends = np.flatnonzero(codes == LINE_FEED)
    starts = np.append(0, line_ends + 1)
    widths = 1 + np.diff(_count_before(codes == ord(separator), starts))
    return Records(text, separator, starts, widths, first_line + np.append(0, closing + 1), unclosed)


def _count_before(marks: Array, positions: Array) -> Array:
    """`np.cumsum`, read at a few positions. Taking 64 marks at a time makes it ten times as fast."""
    bits = np.packbits(marks, bitorder="little")
    words = np.append(bits, np.zeros(8 - len(bits) % 8, np.uint8)).view("<u8")
    before_word = np.append(0, np.cumsum(np.bitwise_count(words), dtype=np.int64))
    word, bit = np.divmod(positions, 64)
    lower_bits = (np.uint64(1) << bit.astype(np.uint64)) - np.uint64(1)
    return before_word[word] + np.bitwise_count(words[word] & lower_bits)


def _unquoted(codes: Array, separator: str, line_ends: Array) -> tuple[bytes, Array]:
    """The whole records with `UNIT` between their cells, and which of the lines end one."""
    is_gap = (codes == SPACE) | (codes == TAB) if separator == SPACES else codes == ord(separator)
    inside, syntax = _quoting(codes, is_gap)
    is_gap &= ~inside
    text = codes + is_gap * (np.uint8(ord(UNIT)) - codes)
    text[line_ends[inside[line_ends]]] = SPACE
    text[syntax] = 0
    if separator == SPACES:  # of a run only the last counts, and none at either end of a line
        text = text[~(is_gap & np.roll(is_gap | (text == LINE_FEED), -1))]
        text = text[~((text == ord(UNIT)) & ((np.roll(text, 1) == LINE_FEED) | (np.arange(len(text)) == 0)))]
    plain = text.tobytes().translate(None, b"\0")
    return plain[: plain.rfind(b"\n") + 1], np.flatnonzero(~inside[line_ends])


def _quoting(codes: Array, is_gap: Array) -> tuple[Array, Array]:
    """Whether each byte is in a quoted cell, and the positions of the quotation marks that are not text."""
    marks = np.flatnonzero(codes == QUOTE)
    firsts = np.flatnonzero(np.diff(marks, prepend=-2) > 1)  # of each run of marks
    runs, lengths = marks[firsts], np.diff(firsts, append=len(marks))
    before = runs - 1  # at −1 is the block's last line feed
    padded = np.arange(len(runs))
    while len(padded := padded[(codes[before[padded]] == SPACE) & ~is_gap[before[padded]]]):
        before[padded] -= 1
    starts_cell, is_odd = is_gap[before] | (codes[before] == LINE_FEED), lengths % 2 == 1
    # An odd run at the start of a cell opens or closes. Any other odd run closes, or is text outside.
    switches = np.cumsum(is_odd & starts_cell)
    is_open_after = (switches - np.maximum.accumulate(np.where(is_odd & ~starts_cell, switches, 0))) % 2 == 1
    states = np.append(False, is_open_after)
    opens = starts_cell & ~states[:-1]
    kept = np.where(states[:-1] | opens, (lengths - opens) // 2, lengths)
    place_in_run = np.arange(len(marks)) - np.repeat(firsts, lengths)
    inside = np.repeat(states, np.diff(runs, prepend=0, append=len(codes)))
    return inside, marks[place_in_run >= np.repeat(kept, lengths)]
