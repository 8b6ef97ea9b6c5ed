import pytest

from sparkcart import SparkCartError
from sparkcart.names import LetterCase, Names, input_position


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (LetterCase.MATTERS, [[1], [], []]),
        (LetterCase.IGNORED, [[0, 1], [0, 1], [2]]),
        (LetterCase.BREAKS_TIES, [[1], [0, 1], [2]]),
    ],
)
def test_the_part_that_letter_case_plays(case, expected):
    names = Names(["UK", "uk", "Age"], case)
    assert [names.matches(name) for name in ("uk", "Uk", "age")] == expected


@pytest.mark.parametrize(
    ("name", "words"), [("Uk", "has 2 such columns"), ("agee", "Did you mean 'Age'"), ("z", "are 'UK', 'uk', 'Age'")]
)
def test_a_name_without_one_match_is_refused(name, words):
    with pytest.raises(SparkCartError, match=f"monotone names '{name}'.*{words}"):
        input_position(name, ["UK", "uk", "Age"], "monotone")
