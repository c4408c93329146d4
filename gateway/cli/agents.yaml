# What `gateway run` gives a command. Nothing here writes to an agent's own files.
#
# {url} and {key} are the gateway's. {model}, {window} and {output} are the model's name and limits,
# and an entry is left out if one of those is not known. {quoted_model} is the name as a TOML string.
# A variable that is null is removed.

# For every command, by dialect. The banner of `gateway serve` shows the first of each.
dialects:
  openai-chat: &openai
    OPENAI_BASE_URL: "{url}/v1"
    OPENAI_API_BASE: "{url}/v1"  # an older name, which LangChain reads first
    OPENAI_API_KEY: "{key}"
  openai-responses: *openai
  anthropic:
    ANTHROPIC_BASE_URL: "{url}"
    ANTHROPIC_API_KEY: "{key}"
    ANTHROPIC_AUTH_TOKEN: null
  gemini:
    GOOGLE_GEMINI_BASE_URL: "{url}"
    GEMINI_API_KEY: "{key}"
    GOOGLE_API_KEY: "{key}"
    GOOGLE_GENAI_USE_VERTEXAI: null
  ollama:
    OLLAMA_HOST: "{url}"
    OLLAMA_API_KEY: "{key}"

# OLLAMA_HOST would also lead an `ollama` command in an agent's shell here, and that sends no key.
not_for_agents: [ollama]

# Programs that cannot use a private gateway, and what their user is told.
refused:
  ollama: >-
    the ollama command sends no key, and a private gateway needs one to keep other users out.
    Start `gateway serve`, and set OLLAMA_HOST as it says.

# By the program's name.
#
#   install        the command that installs it
#   own_model      a name like those that it asks for when it is given none
#   model_flags    its own flags that name a model, and `model_prefix` what comes before the name
#   aliases        values of those flags that it turns into a name by itself
#   variables      set for it, over the dialects'
#   defaults       the same, unless the user has set them
#   arguments      groups that go before the user's own
#   settings       by variable, JSON that is merged into what the variable holds
#   advice         for one that keeps to its `assumed_window`; {share} of that is the time to compact
agents:
  claude:
    install: npm install -g @anthropic-ai/claude-code
    own_model: claude-sonnet-4-5
    model_flags: [--model]
    aliases: [default, best, fable, opus, opusplan, sonnet, haiku, "*[1m]"]
    variables:
      # It would ask whether to trust each new API key, and note the answer in its config.
      ANTHROPIC_AUTH_TOKEN: "{key}"
      ANTHROPIC_API_KEY: null
      # With this, its settings.json cannot send it past the gateway.
      CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST: "1"
      CLAUDE_CODE_OAUTH_TOKEN: null
      CLAUDE_CODE_USE_ANTHROPIC_AWS: null
      CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD: null
      CLAUDE_CODE_USE_BEDROCK: null
      CLAUDE_CODE_USE_FOUNDRY: null
      CLAUDE_CODE_USE_MANTLE: null
      CLAUDE_CODE_USE_VERTEX: null
      ANTHROPIC_MODEL: "{model}"
      ANTHROPIC_DEFAULT_HAIKU_MODEL: "{model}"  # for its side requests
    defaults:
      CLAUDE_CODE_MAX_CONTEXT_TOKENS: "{window}"
      CLAUDE_CODE_MAX_OUTPUT_TOKENS: "{output}"
      ENABLE_TOOL_SEARCH: "false"

  codex:
    install: npm install -g @openai/codex
    own_model: gpt-5.5
    model_flags: [--model, -m]
    variables:
      CODEX_API_KEY: null
    arguments:
      - [-c, model_provider=gateway]
      - [-c, model_providers.gateway.name=gateway]
      - [-c, "model_providers.gateway.base_url={url}/v1"]
      - [-c, model_providers.gateway.env_key=OPENAI_API_KEY]
      - [-c, "model={quoted_model}"]
      - [-c, "model_context_window={window}"]

  gemini:
    install: npm install -g @google/gemini-cli
    own_model: gemini-3-pro-preview
    model_flags: [--model, -m]
    aliases: [auto, auto-*, pro, flash, flash-lite]
    variables:
      GEMINI_CLI_AUTH_OVERRIDE: gemini-api-key  # over a Google login, which would skip the gateway
      GOOGLE_API_KEY: null  # it warns if both are set
      GEMINI_MODEL: "{model}"
    # It has no variable or argument for this, and reads another settings file only if root owns it.
    assumed_window: 1048576
    advice: >-
      Gemini CLI cannot be told that the window is {window} tokens. To have it compact in time,
      set model.compressionThreshold to {share} in its settings.json.

  opencode:
    install: npm install -g opencode-ai
    model_flags: [--model, -m]
    model_prefix: gateway/
    settings:
      OPENCODE_CONFIG_CONTENT:
        model: "gateway/{model}"
        small_model: "gateway/{model}"
        enabled_providers: [gateway]
        provider:
          gateway:
            npm: "@ai-sdk/openai-compatible"
            options: {baseURL: "{url}/v1", apiKey: "{key}"}
            models:
              "{model}":
                name: "{model}"
                limit: {context: "{window}", output: "{output}"}
