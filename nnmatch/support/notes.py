"""What a study has to tell its reader, beside the numbers."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from nnmatch.support.errors import NnmatchWarning, warn


@dataclass(frozen=True)
class Note:
    """Two notes are the same if their kind and facts are; no code reads the sentence."""

    kind: str
    text: str = field(compare=False)
    category: type[NnmatchWarning] | None = None  # None for a remark that is not a warning
    facts: Hashable = None
    lost: tuple[int, ...] = field(default=(), compare=False)  # by arm: the rows that it left out


Notes = tuple[Note, ...]


def remarks(notes: Iterable[Note]) -> list[str]:
    return [note.text for note in notes if note.category is None]


def warnings_in(notes: Iterable[Note]) -> list[str]:
    return [note.text for note in notes if note.category is not None]


def new_notes(notes: Iterable[Note], known: Iterable[Note]) -> Notes:
    seen = set(known)
    return tuple(note for note in dict.fromkeys(notes) if note not in seen)


def across_copies(copies: Sequence[Notes]) -> Notes:
    """From each imputation's notes: each kind once, in the words of the first that has it."""
    found: list[Note] = []
    for kind in dict.fromkeys(note.kind for notes in copies for note in notes):
        own = [dict.fromkeys(note for note in notes if note.kind == kind) for notes in copies]
        first, *others = filter(None, own)
        for note in first:
            lead = f"In {1 + len(others)} of {len(copies)} imputations, such as this one: "
            is_shared = all(note in notes for notes in own)
            found.append(note if is_shared else replace(note, text=lead + note.text))
    return tuple(found)


def announce(notes: Iterable[Note]) -> None:
    """Issue the warnings among the notes. Only public calls do this."""
    warn(*(note.category(note.text) for note in notes if note.category is not None))
