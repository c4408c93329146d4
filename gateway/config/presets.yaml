# What a provider's name brings. The facts are from vendors' documentation and SDKs; none was
# checked against a live service.
#
#   wires       the first is used when the client's own is not among them
#   key         variables to look in, in order; `local` presets work without one
#   serves      names that go to it when the config has no `models`
#   quirks      see gateway/core/quirks.py

openai:
  wires: [openai-responses, openai-chat]
  base_url: https://api.openai.com/v1
  key: [OPENAI_API_KEY]
  serves: ["gpt-*", "o1*", "o3*", "o4*", "chatgpt-*", "text-embedding-*", "whisper-*", "tts-*",
           "omni-moderation-*", "dall-e-*"]
  quirks: &openai {native_calls: true, max_tokens_field: max_completion_tokens, developer_role: true}
anthropic:
  wires: [anthropic]
  base_url: https://api.anthropic.com
  key: [ANTHROPIC_API_KEY]
  serves: ["claude-*"]
  quirks: {native_calls: true}
gemini:
  wires: [gemini]
  base_url: https://generativelanguage.googleapis.com/v1beta
  key: [GEMINI_API_KEY, GOOGLE_API_KEY]
  serves: ["gemini-*"]
  quirks: {native_calls: true}

groq:
  base_url: https://api.groq.com/openai/v1
  key: [GROQ_API_KEY]
  quirks:
    max_tokens_field: max_completion_tokens
    developer_role: false
    choices: false
    takes_reasoning: false
    efforts: []
    refused_fields: [logprobs, top_logprobs, logit_bias, store, prompt_cache_key, verbosity]
mistral:
  base_url: https://api.mistral.ai/v1
  key: [MISTRAL_API_KEY]
  quirks:
    max_tokens_field: max_tokens
    call_id_pattern: "[A-Za-z0-9]{9}"
    developer_role: false
    late_system: false
    stream_usage: false
    takes_reasoning: false
    max_temperature: 1.5
    efforts: [none, high]
    renamed_fields: {seed: random_seed}
    refused_fields: [user, store, logit_bias, logprobs, top_logprobs, service_tier, verbosity,
                     prompt_cache_key, safety_identifier]
deepseek:
  base_url: https://api.deepseek.com
  key: [DEEPSEEK_API_KEY]
  quirks:
    max_tokens_field: max_tokens
    developer_role: false
    choices: false
    replays_reasoning: ""
    thinks_by_default: true
    thinking: [switch]
    forced_tool_choice: without_thinking
xai:
  base_url: https://api.x.ai/v1
  key: [XAI_API_KEY]
  quirks: {max_tokens_field: max_completion_tokens, developer_role: false}
openrouter:
  base_url: https://openrouter.ai/api/v1
  key: [OPENROUTER_API_KEY]
  quirks: {max_tokens_field: max_tokens, choices: false, tools_wire: null}
together:
  base_url: https://api.together.ai/v1
  key: [TOGETHER_API_KEY]
  quirks: &compatible {max_tokens_field: max_tokens, developer_role: false}
fireworks:
  base_url: https://api.fireworks.ai/inference/v1
  key: [FIREWORKS_API_KEY]
  quirks: *compatible
cerebras:
  base_url: https://api.cerebras.ai/v1
  key: [CEREBRAS_API_KEY]
  quirks:
    max_tokens_field: max_completion_tokens
    developer_role: false
    choices: false
    takes_reasoning: false
    efforts: []
moonshot:
  base_url: https://api.moonshot.ai/v1
  key: [MOONSHOT_API_KEY]
  quirks:
    <<: *compatible
    replays_reasoning: " "
    efforts: [low, medium, high]
    max_temperature: 1
zai:
  base_url: https://api.z.ai/api/paas/v4
  key: [ZAI_API_KEY]
  quirks: {<<: *compatible, replays_reasoning: "", thinking: [switch], choices: false}
dashscope:
  base_url: https://dashscope-intl.aliyuncs.com/compatible-mode/v1
  key: [DASHSCOPE_API_KEY]
  quirks: {<<: *compatible, documents: false}
huggingface:
  base_url: https://router.huggingface.co/v1
  key: [HF_TOKEN, HUGGINGFACE_API_KEY]
  quirks: *compatible

# Local servers. Their chat templates often allow one system message, at the start.
ollama:
  base_url: http://localhost:11434/v1
  key: [OLLAMA_API_KEY]
  local: true
  quirks: {<<: *compatible, late_system: false, choices: false}
vllm:
  base_url: http://localhost:8000/v1
  key: [VLLM_API_KEY]
  local: true
  quirks: &templated {<<: *compatible, late_system: false}
llamacpp:
  base_url: http://localhost:8080/v1
  key: [LLAMACPP_API_KEY]
  local: true
  quirks: *templated
lmstudio:
  base_url: http://localhost:1234/v1
  key: [LM_STUDIO_API_KEY]
  local: true
  quirks: *templated
sglang:
  base_url: http://localhost:30000/v1
  key: [SGLANG_API_KEY]
  local: true
  quirks: *templated

# Clouds. Without a key, credentials come from the vendor's own library.
azure:
  cloud: azure
  wires: [openai-responses, openai-chat]
  url_variables: [AZURE_OPENAI_ENDPOINT]
  key: [AZURE_OPENAI_API_KEY]
  quirks: *openai
vertex:
  cloud: vertex
  wires: [gemini, anthropic]
  wire_by_model: {"claude*": anthropic, "*": gemini}
  region_variables: [GOOGLE_CLOUD_LOCATION, CLOUD_ML_REGION]
  quirks: {native_calls: true, sends_call_ids: false}
bedrock:
  cloud: bedrock
  wires: [bedrock]
  region_variables: [AWS_REGION, AWS_DEFAULT_REGION]
  key: [AWS_BEARER_TOKEN_BEDROCK]

# A simulator inside the gateway: see gateway/upstream/demo.py.
demo:
  base_url: "demo:"
  local: true
  serves: [demo]
