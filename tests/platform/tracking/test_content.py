from hypothesis import given
from hypothesis import strategies as st

from medsweep.tracking.content import LONGEST_TEXT, parameters, within_limit


@given(st.lists(st.integers(1, 2000), min_size=1, max_size=12))
def test_a_description_keeps_as_many_whole_paragraphs_as_fit_and_says_where_the_rest_is(lengths):
    paragraphs = ["x" * length for length in lengths]
    whole = "\n\n".join(paragraphs)
    cut = within_limit(whole, "the report")
    if len(whole) <= LONGEST_TEXT:
        assert cut == whole
        return
    *kept, last = cut.split("\n\n")
    assert (kept, last) == (paragraphs[: len(kept)], "The rest is in the report.")
    assert len(cut) <= LONGEST_TEXT < len(cut) + len(paragraphs[len(kept)]) + 4


def test_only_a_plural_loses_its_s_and_no_two_lists_share_a_key():
    names = ["length_scales", "betas", "loss", "axis", "radius", "bias", "classes", "series", "width", "widths"]
    keys = [key for key, _ in parameters({name: [1] for name in names})]
    assert keys == [f"{name}.0" for name in ["length_scale", "beta", *names[2:]]]
