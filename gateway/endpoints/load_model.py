"""The operation for a request with no prompt, by which an Ollama client loads or unloads a model."""

from gateway.core.jsontext import dumps
from gateway.core.prompt import Prompt
from gateway.endpoints.prompts import Routed
from gateway.endpoints.window import Window
from gateway.pipeline.endings import Complete
from gateway.proxy.exchange import Attempt, Exchange, Operation
from gateway.proxy.sending import read_json, send
from gateway.proxy.servers import settle_wire
from gateway.wires import WIRES


class LoadModel(Operation):
    """Passes the request to a server that loads its models. Any other provider's are always ready."""

    name = "load_model"
    counts_tokens = False

    def __init__(self, prompt: Prompt, routed: Routed, exchange: Exchange) -> None:
        super().__init__(exchange, routed.route)
        self._prompt = prompt
        self._model = routed.model

    async def _run(self, attempt: Attempt) -> Complete:
        exchange, target, prompt = self.exchange, attempt.target, self._prompt
        wire = WIRES[prompt.dialect]
        assert wire.server is not None
        await settle_wire(exchange, target.provider)
        if wire.name not in target.provider.base_urls:
            reply = wire.server.loaded_reply(prompt.body, self._model)
            return Complete(last=dumps(reply), is_local=True)
        size = await Window(exchange).choose(attempt, 0, 0, prompt.window)
        window = wire.server.fixed_window(target.extra_body) or size.window
        asked = wire.server.load(target.model, window, prompt.body)
        attempt.same_wire = True
        response = await send(exchange, attempt, wire, asked.path, dumps(asked.body))
        return Complete(last=dumps({**await read_json(response, exchange), "model": self._model}))
