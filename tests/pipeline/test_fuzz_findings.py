import pytest

from tests.fuzz.seeds import SEEDS
from tests.fuzz.targets import TARGETS
from tests.support.installs import ROOT


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/fuzz/found").glob("*-*")), ids=lambda p: p.name
)
def test_an_input_that_fuzzing_found_keeps_its_targets_promises(path):
    TARGETS[path.name.partition("-")[0]](path.read_bytes())


@pytest.mark.parametrize("name", TARGETS)
def test_a_targets_seeds_keep_its_promises(name):
    for seed in SEEDS[name]:
        TARGETS[name](seed)
