"""The parts of an angle that a table keeps outside its cell: a hemisphere, or minutes."""

import re
from collections.abc import Sequence

from covey.sites.measures import degrees, heading, number, words
from covey.sites.survey import Survey, quoted

_LETTERS = {"north": "N", "south": "S", "east": "E", "west": "W"}
_AXIS = "(gps)?(lat|latitude|lon|long|lng|longitude)"
_SIDE = "(hemisphere|hemi?|ns|sn|ew|we|nors|eorw|northsouth|eastwest)"
_HEMISPHERE = re.compile(f"({_AXIS})?{_SIDE}({_AXIS})?|{_AXIS}(ref|dir|direction|cardinal)")
_MINUTES = re.compile(r"\bmin(ute)?s?\b")


class Angles:
    """`columns` are those of latitude and longitude among the `headings`."""

    def __init__(self, survey: Survey, headings: Sequence[str], columns: Sequence[int]) -> None:
        self._survey, self._headings, self._columns = survey, headings, columns
        self._sides = [index for index, cell in enumerate(headings) if _HEMISPHERE.fullmatch(heading(cell))]
        self._headed = [_letters(words(headings[column]).rpartition(" ")[2]) for column in columns]

    def signed(self, line: int, row: Sequence[str], place: list[float]) -> list[float]:
        """`place` is what the two cells say alone."""
        cells = dict(enumerate(row))
        after = [cells.get(column + 1, "") * (column + 1 not in self._columns) for column in self._columns]
        if all(value.is_integer() for value in place) and (
            None not in map(number, after) or any(_MINUTES.search(words(cell)) for cell in self._headings)
        ):
            raise self._survey.refusal(
                f"on line {line}, degrees and minutes are in separate columns:"
                " put each angle in one cell, as in -104 59.86"
            )
        letters = ""
        if _letters(after[0]) in ("N", "S") and _letters(after[1]) in ("E", "W"):  # whatever their headings
            letters = _letters(" ".join(after))
        for column in self._sides:
            if not _letters(text := cells.get(column, "")):
                raise self._survey.refusal(
                    f"on line {line}, the hemisphere {quoted(text)} is not N, S, E or W"
                )
            letters += _letters(text)
        return [
            self._with_sign(line, row[column], value, sides, letters, headed)
            for column, value, sides, headed in zip(
                self._columns, place, ("NS", "EW"), self._headed, strict=True
            )
        ]

    def _with_sign(self, line: int, text: str, value: float, sides: str, letters: str, headed: str) -> float:
        said = set(letters) & set(sides)
        if headed == sides[1]:
            said.add(headed)
        if degrees(text + sides[0], sides) is None:  # it has a sign or a letter of its own
            said.add(sides[value < 0])
        if letters and not said and not headed:  # the other axis needed a letter, so this one may too
            raise self._survey.refusal(
                f"on line {line}, {quoted(text)} has no hemisphere, though the other angle has:"
                f" add {sides[0]} or {sides[1]} to it, or to its heading"
            )
        # Under "Longitude (W)", a minus sign may mean west or east.
        if len(said) > 1 or (headed == sides[1] and value < 0 and sides[1] not in text.upper()):
            raise self._survey.refusal(
                f"on line {line}, {quoted(text)} may be {sides[0]} or {sides[1]}:"
                " give its hemisphere once, by a sign, a letter or the heading"
            )
        return -abs(value) if sides[1] in said else value


def _letters(text: str) -> str:
    """Of "S", "South", "SW" or "S/W", and else nothing."""
    letters = "".join(_LETTERS.get(word.removesuffix("ern"), word.upper()) for word in words(text).split())
    return letters if re.fullmatch("[NS]?[EW]?", letters) else ""
