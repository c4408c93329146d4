import os

import pytest
import pytest_asyncio

from tests.conformance.rig import Rig
from tests.support.gateways import MODELS, PROVIDER_KEY, Process
from tests.support.provider import Provider


def config_for(url):
    """A model for each wire, named after it. The providers' names bring in no preset."""
    return {
        "providers": {
            f"to-{wire}": {
                "wire": wire,
                "base_url": f"{url}/v1" if wire.startswith("openai") else url,
                "api_key": PROVIDER_KEY,
            }
            for wire in MODELS
        },
        "models": {wire: f"to-{wire}/{model}" for wire, model in MODELS.items()},
        "defaults": {"retries": 0},
        "store": "memory",
    }


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def gateway_and_provider(tmp_path_factory):
    """One gateway for all cases. As a process of its own, it gets none of our environment."""
    provider = await Provider().start()
    gateway = Process(tmp_path_factory.mktemp("conformance"), config_for(provider.url))
    try:
        yield await gateway.start(), provider
    finally:
        await gateway.stop()
        await provider.stop()


@pytest.fixture
def rig(gateway_and_provider, request):
    """Each test cuts replies at places of its own, whichever tests ran before it."""
    return Rig(*gateway_and_provider, seed=request.node.name + os.environ.get("SEED", ""))
