# Quirks by model name. The first rule that matches applies, so each family lists its older
# models first and ends with a rule for all the rest: an unknown model gets the newest rules.
# A pattern is matched against the name in lower case, without any prefix that ends in "/" or
# names a Bedrock vendor, and with "." and "@" read as "-".

# Claude
- match: ["claude-3-7*"]
  quirks: &claude_budget
    cache_marks: true
    thinking: [budget]
    max_output_tokens: 64000
    max_temperature: 1
    refused_while_reasoning: [temperature, top_p, top_k]
- match: ["claude-3-5*"]
  quirks: {<<: *claude_budget, efforts: [], max_output_tokens: 8192}
- match: ["claude-3*"]
  quirks: {<<: *claude_budget, efforts: [], max_output_tokens: 4096}
- match: ["claude-opus-4-5*"]
  quirks: {<<: *claude_budget, temperature_excludes_top_p: true, efforts: [low, medium, high]}
- match: ["claude-*-4-5*"]
  quirks: {<<: *claude_budget, temperature_excludes_top_p: true}
- match: ["claude-opus-4", "claude-opus-4-0*", "claude-opus-4-1*", "claude-opus-4-2025*"]
  quirks: {<<: *claude_budget, temperature_excludes_top_p: true, max_output_tokens: 32000}
- match: ["claude-sonnet-4", "claude-sonnet-4-0*", "claude-sonnet-4-2025*"]
  quirks: *claude_budget
- match: ["claude-*-4-6*"]
  quirks:
    <<: *claude_budget
    thinking: [adaptive, budget]
    efforts: [low, medium, high, max]
    temperature_excludes_top_p: true
    max_output_tokens: 128000
    prefill: false
- match: ["claude-*-4-7*"]
  quirks: &claude_adaptive
    cache_marks: true
    thinking: [adaptive]
    efforts: [low, medium, high, xhigh, max]
    max_output_tokens: 128000
    refused_fields: [temperature, top_p, top_k]
    prefill: false
- match: ["claude-*-4-8*"]
  quirks: {<<: *claude_adaptive, late_system: true}
- match: ["claude-opus-5", "claude-opus-5-0*", "claude-opus-5-2026*"]
  quirks: {<<: *claude_adaptive, thinks_by_default: true, late_system: true}
- match: ["claude-sonnet-5", "claude-sonnet-5-0*", "claude-sonnet-5-2026*", "claude-haiku-5-5*"]
  quirks: {<<: *claude_adaptive, thinks_by_default: true}
- match: ["claude-fable-5", "claude-fable-5-2026*", "claude-mythos-5", "claude-mythos-5-2026*"]
  quirks: {<<: *claude_adaptive, thinks_by_default: true, thinking_off: never, late_system: true}
- match: ["claude-sonnet-5-5*"]
  quirks:
    <<: *claude_adaptive
    thinks_by_default: true
    thinking_off: between_tools
    forced_tool_choice: never
- match: ["claude-opus-*", "claude-fable-*", "claude-mythos-*"]
  quirks: &claude_newest
    <<: *claude_adaptive
    thinks_by_default: true
    thinking_off: never
    forced_tool_choice: never
    late_system: true
- match: ["claude-*"]
  quirks: {<<: *claude_newest, late_system: null}

# OpenAI
- match: ["gpt-oss*"]
  quirks: {efforts: [low, medium, high]}
- match: ["gpt-3*", "gpt-4*", "chatgpt-*", "gpt-audio*", "gpt-5*-chat*"]
  quirks: {efforts: []}
- match: ["o1*", "o3*", "o4*"]
  quirks: &openai_reasoning
    max_tokens_field: max_completion_tokens
    efforts: [low, medium, high]
    thinks_by_default: true
    refused_fields: [stop]
    refused_while_reasoning: [temperature, top_p, frequency_penalty, presence_penalty, logprobs,
                              top_logprobs]
- match: ["gpt-5", "gpt-5-mini*", "gpt-5-nano*", "gpt-5-2025*", "gpt-5-codex*", "gpt-5-pro*"]
  quirks: {<<: *openai_reasoning, efforts: [minimal, low, medium, high]}
- match: ["gpt-5-1", "gpt-5-1-*"]
  quirks: {<<: *openai_reasoning, efforts: [none, low, medium, high], thinks_by_default: false}
- match: ["gpt-5-2*", "gpt-5-3*"]
  quirks:
    <<: *openai_reasoning
    efforts: [none, low, medium, high, xhigh]
    thinks_by_default: false
- match: ["gpt-5-4*", "gpt-5-5*"]
  quirks:
    <<: *openai_reasoning
    efforts: [none, low, medium, high, xhigh]
    tools_wire: openai-responses
- match: ["gpt-5*"]
  quirks: &openai_5_6
    <<: *openai_reasoning
    efforts: [none, low, medium, high, xhigh, max]
    tools_wire: openai-responses
    choices: false
    refused_fields: [stop, n]
- match: ["gpt-*"]
  quirks: {<<: *openai_5_6, efforts: [low, medium, high, xhigh, max]}

# Gemini
- match: ["gemini-1*", "gemini-2-0*"]
  quirks: {efforts: [], media_in_results: false, max_output_tokens: 8192}
- match: ["gemini-2-5-pro*"]
  quirks: &gemini_budget
    thinking: [budget]
    thinking_off: never
    max_thinking_budget: 32768
    max_output_tokens: 65536
    media_in_results: false
- match: ["gemini-2*"]
  quirks: {<<: *gemini_budget, thinking_off: disabled, max_thinking_budget: 24576}
- match: ["gemini-3-pro*"]
  quirks: &gemini_levels
    thinking: [level, budget]
    efforts: [low, high]
    signed_calls: true
    max_output_tokens: 65536
- match: ["gemini-3-1-pro*"]
  quirks: {<<: *gemini_levels, efforts: [low, medium, high]}
- match: ["gemini-3-flash*", "gemini-3-1-*", "gemini-3-5-*"]
  quirks: {<<: *gemini_levels, efforts: [minimal, low, medium, high]}
- match: ["gemini-3-6-*"]
  quirks: &gemini_recent
    thinking: [level, budget]
    efforts: [minimal, low, medium, high]
    signed_calls: true
    choices: false
    prefill: false
    refused_fields: [frequency_penalty, presence_penalty]
- match: ["gemini-4*hydrogen*", "gemini-4*neon*"]
  quirks: {<<: *gemini_recent, thinking: [level], efforts: [low, medium, high, xhigh]}
- match: ["gemini-*"]
  quirks: {<<: *gemini_recent, thinking: [level], efforts: [low, medium, high]}

# Others
- match: ["grok-3-mini*"]
  quirks: {efforts: [low, high], refused_fields: [stop, frequency_penalty, presence_penalty]}
- match: ["grok-2*", "grok-3*"]
  quirks: {efforts: []}
- match: ["grok-*"]
  quirks: {refused_fields: [stop, frequency_penalty, presence_penalty]}
