"""Gemini generateContent."""

import re

from gateway.core.fields import present
from gateway.core.jsontext import Json
from gateway.core.prompt import HistoryRules
from gateway.wires.gemini import endpoints
from gateway.wires.gemini.edit_request import apply_edits
from gateway.wires.gemini.errors import write_error
from gateway.wires.gemini.field_names import SETTINGS, own_name
from gateway.wires.gemini.read_reply import GeminiReader
from gateway.wires.gemini.read_request import read_request
from gateway.wires.gemini.write_reply import GeminiWriter
from gateway.wires.gemini.write_request import write_request
from gateway.wires.interface import Dialect, ModelInfo, Wire


def _model(model: ModelInfo) -> Json:
    return present(
        name=f"models/{model.name}",
        displayName=model.name,
        supportedGenerationMethods=["generateContent", "countTokens"],
        inputTokenLimit=model.context_window,
        outputTokenLimit=model.max_output_tokens,
    )


WIRE = Wire(
    name="gemini",
    rules=HistoryRules(
        call_id=re.compile(r".+"),
        tool_name=re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}"),
        object_arguments=True,
        unsigned_reasoning=True,
        user_first=True,
        takes_call_signatures=True,
        media_from_assistant=True,
        carries=frozenset(
            (
                *(*SETTINGS, "service_tier", "logprobs", "reasoning_summary"),
                *("web_search", "audio_input", "image_output"),
            )
        ),
    ),
    write_request=write_request,
    reader=GeminiReader,
    reply_signs=frozenset({"candidates", "promptFeedback", "usageMetadata"}),
    endpoints=endpoints.DIRECT,
    on_vertex=endpoints.ON_VERTEX,
    base_path=endpoints.base_path,
    models_path="/models?pageSize=1000",
    count_field="totalTokens",
    key_header="x-goog-api-key",
    forwarded_headers=("x-server-timeout",),
    operation="generate_content",
    spelling=own_name,
    has_choices=True,
)

DIALECT = Dialect(
    name=WIRE.name,
    read_request=read_request,
    apply_edits=apply_edits,
    writer=GeminiWriter,
    write_error=write_error,
    write_model=_model,
    write_models=lambda models: {"models": models},
    read_model_path=endpoints.read_model_path,
    recognizes=endpoints.recognizes,
    unwrap_count=endpoints.unwrap_count,
    choices_field="candidateCount",
    live_calls="never",
    holds_media=lambda media: True,
)
