import pytest

from tests.support.transcripts import ScriptedGateway


@pytest.fixture
def scripted(tmp_path):
    """Makes a gateway with no sockets, from each provider's replies and the route's options."""
    made = []

    def make(scripts, **options):
        made.append(ScriptedGateway(tmp_path, scripts, **options))
        return made[-1]

    yield make
    for gateway in made:
        gateway.close()
