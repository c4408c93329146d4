"""What the benchmark sends, what its upstream answers, and how a reply is checked."""

import base64
import json
import random
from dataclasses import dataclass

from gateway.reconcile.carrier.envelope import Envelope, pack_into_id
from tests.support.replies import Turn, frames

CHAT, CLAUDE = "openai-chat", "anthropic"
SECURE = "secure"  # a provider of the Chat wire, behind TLS
WIRE_OF = {CHAT: CHAT, CLAUDE: CLAUDE, SECURE: CHAT}
WORDS = "the gateway reads each piece of a reply and sends it on to its client at once".split()  # noqa: SIM905
_OPENAI_FIELDS = b'"service_tier":"default","system_fingerprint":"fp_0123456789",'


def prose(size, seed=0):
    """Text with the quotes and line breaks of source code, which JSON must escape."""
    pick, lines = random.Random(seed), []
    while len(lines) * 50 < size:
        lines.append(
            f'    {pick.choice(WORDS)} = "{" ".join(pick.choices(WORDS, k=12))}"'[:49].ljust(49)
        )
    return "\n".join(lines)[:size]


def tool(name, description="Saves a note."):
    properties = {
        key: {"type": "string", "description": "A value."} for key in ("body", "path", "mode")
    }
    parameters = {"type": "object", "properties": properties, "required": ["body"]}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def saving(size, number=0):
    """A call whose arguments are `size` characters of JSON."""
    return (f"call_{number}", "save", {"body": f"{number} ".ljust(size - len('{"body": ""}'), "x")})


def with_envelope(call_id, step):
    """The id that a Chat client keeps for a call which followed Claude's signed thinking."""
    signature = base64.b64encode(random.Random(step).randbytes(330)).decode()
    thinking = {"type": "thinking", "thinking": prose(300, step), "signature": signature}
    return pack_into_id(call_id, Envelope(f"{CLAUDE} {CLAUDE}/hello", before=[thinking]))


def agent_history(messages, envelopes=False):
    history = [{"role": "system", "content": prose(8000)}, {"role": "user", "content": prose(1000)}]
    for step in range((messages - 2) // 2):
        call_id = with_envelope(f"call_h{step}", step) if envelopes else f"call_h{step}"
        function = {"name": "save", "arguments": json.dumps({"body": prose(150, step)})}
        call = {"id": call_id, "type": "function", "function": function}
        result = prose(2866 - 2 * len(call_id), step)  # each step is the same size
        history.append({"role": "assistant", "content": prose(300, step), "tool_calls": [call]})
        history.append({"role": "tool", "tool_call_id": call_id, "content": result})
    return history


SMALL = {"messages": [{"role": "user", "content": "Say hello."}], "max_tokens": 500}
STREAM = {**SMALL, "tools": [tool("save")], "stream": True}
AGENT_TOOLS = [tool("save"), *(tool(f"tool_{n}", prose(500, n)) for n in range(29))]
AGENT = {**SMALL, "messages": agent_history(200), "tools": AGENT_TOOLS}
SIGNED_AGENT = {**AGENT, "messages": agent_history(200, envelopes=True)}

HELLO = Turn("Hello! How can I help you today?")
# 200 chunks of text, and a call in 20 fragments.
TALK = Turn((" ".join(WORDS) + " ") * 20, calls=[saving(100)])
TALK.text = TALK.text[:1000]

# The upstream's replies, by model name. A name that begins with "paced" is sent an event at a
# time, "open" stops after its first text, and any other is sent in one write.
REPLIES = {
    "hello": lambda: HELLO,
    "paced": lambda: TALK,
    "burst": lambda: TALK,
    "open": lambda: TALK,
    **{f"argument{n}": lambda n=n: Turn(calls=[saving(n * 10**6)], piece=40) for n in (1, 10)},
    **{
        f"calls{n}": lambda n=n: Turn(calls=[saving(200, k) for k in range(n * 100)], piece=20)
        for n in (1, 10)
    },
    **{
        f"markers{n}": lambda n=n: Turn(
            '<tool_ca <tool_call>{"x [TOOL_CALLS]<function=save>`' * n * 2000 + ".", piece=20
        )
        for n in (1, 10)
    },
}


def reply_frames(wire, model, stream):
    """Chat's chunks have the fields that OpenAI's have, with its padding of random length."""
    events = frames(wire, REPLIES[model](), stream)
    if wire != CHAT or not stream:
        return events
    pick, padded = random.Random(0), []
    for event in events[:-1]:
        padding = base64.b32encode(pick.randbytes(10))[: pick.randrange(16)]
        event = event.replace(b'"choices":', _OPENAI_FIELDS + b'"choices":')
        event = event.replace(b',"finish_reason":', b',"logprobs":null,"finish_reason":')
        padded.append(event.removesuffix(b"}\n\n") + b',"obfuscation":"%b"}\n\n' % padding)
    return [*padded, events[-1]]


@dataclass
class Workload:
    name: str
    provider: str
    model: str
    request: dict
    concurrency: int
    requests: int
    quotas: bool = False  # the gateway keeps them in Valkey; the others run as ever


WORKLOADS = [
    Workload("paced, Chat → Chat", CHAT, "paced", STREAM, 100, 100),
    Workload("paced, Anthropic → Chat", CLAUDE, "paced", STREAM, 100, 100),
    Workload("paced, Chat over TLS", SECURE, "paced", STREAM, 100, 100),
    Workload("burst, Chat → Chat", CHAT, "burst", STREAM, 100, 1000),
    Workload("burst, Anthropic → Chat", CLAUDE, "burst", STREAM, 100, 1000),
    Workload("small plain request", CHAT, "hello", SMALL, 32, 4000),
    Workload("small, quotas on Valkey", CHAT, "hello", SMALL, 32, 2000, quotas=True),
    Workload("400 KB request, equal wire", CHAT, "hello", AGENT, 8, 300),
    Workload("400 KB request, translated", CLAUDE, "hello", AGENT, 8, 300),
    Workload("400 KB with envelopes", CLAUDE, "hello", SIGNED_AGENT, 8, 300),
]


def check(data, turn, stream):
    """A Chat client must get exactly the turn's text and calls."""
    if stream:
        events = [line[5:].strip() for line in data.splitlines() if line.startswith(b"data:")]
        assert events.pop() == b"[DONE]", data[-300:]
        choices = [choice for event in events for choice in json.loads(event)["choices"]]
        messages = [choice.get("delta") or {} for choice in choices]
    else:
        choices = json.loads(data)["choices"]
        messages = [choices[0]["message"]]
    calls = {}
    for message in messages:
        for call in message.get("tool_calls") or []:
            name, pieces = calls.setdefault(call.get("index"), [[], []])
            name.append(call["function"].get("name") or "")
            pieces.append(call["function"].get("arguments") or "")
    assert "".join(message.get("content") or "" for message in messages) == turn.text
    got = [("".join(name), json.loads("".join(pieces))) for name, pieces in calls.values()]
    assert got == [call[1:] for call in turn.calls]
    assert any(choice.get("finish_reason") for choice in choices)
