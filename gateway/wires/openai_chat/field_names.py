"""Field names that more than one direction of this wire needs."""

SETTINGS = {
    name: name
    for name in ("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty", "stop")
}

# Where servers put state that they want back, on a message or on a call.
SIGNED_FIELDS = ("reasoning_details", "extra_content", "thought_signature")

CAP_FIELDS = ("max_completion_tokens", "max_tokens")
