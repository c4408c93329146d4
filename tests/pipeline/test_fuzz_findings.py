import pytest

from tests.fuzz.targets import TARGETS
from tests.support.installs import ROOT


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/fuzz/found").glob("*-*")), ids=lambda p: p.name
)
def test_an_input_that_fuzzing_found_keeps_its_targets_promises(path):
    TARGETS[path.name.partition("-")[0]](path.read_bytes())
