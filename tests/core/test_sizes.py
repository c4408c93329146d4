import gzip
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core import json_size
from gateway.core.inflate import Inflater, zstd
from tests.support.offline_pipeline import cut_at

DATA = b"0123456789" * 100_000
PACKERS = {
    "gzip": lambda data: gzip.compress(data[:10]) + gzip.compress(data[10:]),
    "deflate": zlib.compress,
    "DEFLATE": lambda data: zlib.compress(data, wbits=-15),
    "zstd": zstd.compress,
}


@pytest.mark.parametrize("encoding", PACKERS)
@given(st.lists(st.integers(0, 999), max_size=3))
def test_a_body_inflates_in_bounded_steps_at_any_cut(encoding, positions):
    inflater = Inflater(encoding)
    pieces = [
        p for data in cut_at(PACKERS[encoding](DATA), positions) for p in inflater.steps(data)
    ]
    inflater.end()
    assert b"".join(pieces) == DATA
    assert max(map(len, pieces)) <= 2**18


@pytest.mark.parametrize("encoding", PACKERS)
def test_a_body_that_is_cut_short_is_an_error(encoding):
    inflater = Inflater(encoding)
    list(inflater.steps(PACKERS[encoding](DATA)[:-3]))
    with pytest.raises(ValueError, match="cut short"):
        inflater.end()


@given(st.lists(st.text('a,{["\\')), st.integers(1, 9))
def test_only_what_is_outside_strings_counts_as_a_value(texts, step):
    data = json.dumps(texts).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_size, "_STEP_BYTES", step)
        patch.setattr(json_size, "_VALUE_BYTES", 10**6)
        *_, size = json_size.sizes(data)
    assert size // 10**6 == max(1, len(texts))


def test_one_emoji_widens_its_own_string_and_no_other():
    def size(*texts):
        return list(json_size.sizes(json.dumps(texts).encode()))[-1] / 2**20

    assert size("a" * 2**23 + "🌿") > 32
    assert size("a" * 2**23, "🌿") < 9
