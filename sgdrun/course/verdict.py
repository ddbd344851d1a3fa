"""What the check says of one function, and of one file."""

from typing import Literal

import msgspec

PROGRESS, STACK = "progress.json", "stack.txt"  # what the examining process writes

Status = Literal["right", "wrong", "error", "timeout", "not checked"]


class Verdict(msgspec.Struct):
    function: str
    status: Status
    difference: str = ""  # the first thing that is not as it should be
    bugs: list[str] = []  # the usual bugs that give just this answer
    call: str = ""  # Python that repeats it
    notes: list[str] = []


class Grade(msgspec.Struct):
    file: str
    status: Status  # right only if the file defines some of the functions, and all of them are
    problem: str  # what kept the whole file from being checked
    functions: list[Verdict]


class Progress(msgspec.Struct):
    """What the examining process has found so far. A verdict is 'not checked' until it is reached."""

    problem: str = ""
    functions: list[Verdict] = []
    finished: bool = False
