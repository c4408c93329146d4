"""Good inputs for each target in targets.py, from which the fuzzer starts."""

import gzip
import json
import zlib

import msgspec

from gateway.core.inflate import compress
from gateway.reconcile.carrier.envelope import EnvelopeReader, split_id
from tests.bench import shapes
from tests.reconcile.reply.markup_samples import NAMED, SAMPLES
from tests.reconcile.reply.test_calls import END, READINGS
from tests.support.chunked import http_chunk
from tests.support.installs import ROOT
from tests.support.offline_pipeline import Run
from tests.support.replies import EVERY_DIALECT, EVERY_WIRE, WIRES, Turn, frames
from tests.support.requests import FULL_REQUESTS
from tests.wires.framing.test_framing import BODIES

TURN = Turn("Hi.", "Hm.", "c2ln", [("a", "weather", {"city": "Oslo"})], piece=9)
QUOTED = ("%s", "<think>%s</think>", "```\n%s\n```", "`%s`")
SCHEMA = {
    "$defs": {"n": {"type": ["integer", "null"], "minimum": 1}},
    "properties": {
        "a": {"$ref": "#/$defs/n"},
        "b": {"anyOf": [{"type": "array", "items": {"$ref": "#"}}, {"pattern": "^a+$"}]},
        "c": {"allOf": [{"enum": [True]}], "if": {"type": "string"}, "then": {"const": "x"}},
    },
    "required": ["a"],
    "additionalProperties": False,
}
REFUSALS = [
    {"message": "m does not support tools"},
    {"message": "Unsupported parameter: 'temperature'", "param": "temperature"},
    {"message": "max_tokens: 9000 > 4096, which is the maximum allowed"},
    {"message": "Conversation roles must alternate user/assistant/user/assistant"},
    {"message": "Unexpected value(s) `a-1` for the `anthropic-beta` header"},
    {"code": "tool_use_failed", "failed_generation": '<function=now>{"a": 1}</function>'},
]
OTHER_BODIES = [
    {"input": ["a"], "dimensions": 1, "encoding_format": "base64", "input_type": "query"},
    {"embedding": [0.5], "embeddings": [{"values": [0.5]}], "inputTextTokenCount": 1},
    {"predictions": [{"embeddings": {"values": [1], "statistics": {"token_count": 1}}}]},
    {"data": [{"id": "m", "meta": {"n_ctx": 9}, "max_input_tokens": 9, "max_tokens": 1}]},
]
COUNTS = {
    **dict.fromkeys(("prompt_tokens", "input_tokens", "promptTokenCount", "inputTokens"), 9),
    **dict.fromkeys(("completion_tokens", "output_tokens", "thoughtsTokenCount"), 5),
    **dict.fromkeys(("total_tokens", "cache_read_input_tokens", "cost_in_usd_ticks"), 20),
    "prompt_tokens_details": {"cached_tokens": 2},
    "cost_details": {"upstream_inference_cost": 0.5},
    "iterations": [{"input_tokens": 1}],
    "cost": 1e-3,
}
COMPLETION = {"prompt": "a", "suffix": "b", "system": "c", "images": ["iVBO"], "format": "json"}
OLLAMA_ANSWER = {
    "models": [{"name": "m", "context_length": 9}],
    "model_info": {"general.architecture": "a", "a.context_length": 9},
    "parameters": "num_ctx 9",
    "version": "0.12.6",
}
TEAM_CONFIG = b"""
quota: {budget: [5/day, $1.5k per month], tokens: 200k/min, concurrent: 2}
store: valkey://:p@h:1/2
prices: {"*": {input: 1}}
providers: {p: {base_url: "http://h", extra_body: {a: [1, no]}, forward_headers: x-a}}
models: {a: [b, p/m], b: {targets: [p/*], params: {force: {seed: 1}}}, "team/*": p/$1}
"""


def written(value):
    return json.dumps(value).encode()


def envelopes():
    for number, wire in enumerate(WIRES):
        (call_id,) = Run(wire).finish(*frames(wire, TURN)).ids
        envelope = EnvelopeReader().open(split_id(call_id)[1])
        envelope = msgspec.structs.replace(envelope, own_id="own")
        yield bytes([number]) + msgspec.json.encode(envelope)
        yield b"\xff" + call_id[10:].encode()


SEEDS = {
    "framers": [*(body.encode() for body in BODIES.values()), b"".join(frames("bedrock", TURN))],
    "readers": [
        *(bytes([n]) + b"".join(frames(EVERY_WIRE[n % 6], TURN, n % 7 > 1)) for n in range(120)),
        *(b"\0" + b"".join([*case[0], *END]) for case in READINGS.values()),
    ],
    "plain_chunks": [
        *(
            bytes([n]) + b"".join(shape(TURN))
            for n, shape in enumerate((shapes.openrouter, shapes.vllm, shapes.openrouter))
        ),
        *(bytes([n]) + b"".join(frames("anthropic", TURN)) for n in range(5, 10)),
        *(bytes([n]) + b"".join(shapes.ollama(TURN)) for n in range(10, 15)),
    ],
    "ollama_replies": [bytes([n]) + b"".join(frames("ollama", TURN, n < 5)) for n in range(10)],
    "ollama_requests": [
        *(bytes([n]) + written((FULL_REQUESTS["ollama"], COMPLETION)[n % 2]) for n in range(12)),
        b"\0" + written(OLLAMA_ANSWER),
    ],
    "transcripts": [
        bytes([n]) + b"".join(frames(EVERY_WIRE[n % 6], TURN, n < 6)) for n in range(12)
    ],
    "usage": [
        *(bytes([n]) + written(COUNTS) for n in range(5)),
        b"\5" + written({"prompt_eval_count": 9, "eval_count": 5}),
    ],
    "dates": [b"2027-03-31", b"31 March 2027", b"2027-03-31T18:00+01:00", b"0001-1", b"last"],
    "json_answers": [
        b'{"a": [1, "b\\n,",\n 2.5]}',
        b"```json\n[{'a': True},]\n```",
        b'Hm.</think>{"a": "<think>"}',
        b'<think>Hm.</think> "<|channel|>final<|message|>"',
    ],
    "stops": [b"END\naab\nOne aaab two END three", "é\n\ncafé".encode()],
    "prefills": [b"The answer is \n The  answer is 4.", b'{"a":\n 1}'],
    "quoted_calls": [sample.encode() for sample in SAMPLES.values()],
    "loops_of_calls": [
        b'{"a": [1.0, "b"]}\nChunk ID: 1\nWall time: 2\nok<system-reminder>a</system-reminder>'
    ],
    "markup": [(form % sample).encode() for sample in SAMPLES.values() for form in QUOTED],
    "bare_json": [form.replace("%s", NAMED).encode() for form in ("%s\n%s", "```json\n[%s]\n```")],
    "carrier": list(envelopes()),
    "arguments": [
        b'{"a": [1, "b",],}',
        b"{'a': True, b: None}",
        b'{}{"a": 1}',
        b'```json\n"{}"\n```',
    ],
    "schemas": [written(SCHEMA) + b'\n{"a": "2", "b": "[{\\"a\\": 1}]", "c": "true"}'],
    "requests": [bytes([n]) + written(FULL_REQUESTS[EVERY_DIALECT[n % 5]]) for n in range(60)],
    "refusals": [written({"error": error}) for error in REFUSALS],
    "socket_frames": [
        written({"type": "response.create", "stream_id": "a", **FULL_REQUESTS["openai-responses"]}),
        written({"type": "response.steer", "input": ["a"], "previous_response_id": "r"}),
    ],
    "other_routes": [
        *map(written, OTHER_BODIES),
        b'--b\r\nContent-Disposition: form-data; name="model"\r\n\r\nm\r\n--b--\r\n',
    ],
    "chunks": [b"\xff".join(map(http_chunk, (b"one", b"2\r\nab\r\n", b"three")))],
    "encodings": [
        bytes([n]) + pack(b"abc" * 99)
        for n, pack in enumerate((gzip.compress, zlib.compress, compress))
    ],
    "configs": [(ROOT / "config.example.yaml").read_bytes(), TEAM_CONFIG],
}
