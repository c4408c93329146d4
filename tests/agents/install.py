import subprocess

from tests.support.installs import CACHE, once, python_environment

NODE, PYTHON = CACHE / "agents/node", CACHE / "agents/python"

NPM_PACKAGES = [
    "node@22",
    "@openai/codex@0.177.3",
    "@anthropic-ai/claude-code@2.1.358",
    "@google/gemini-cli@0.72.0",
    "opencode-ai@1.19.5",
    "ai@7.1.5",
    "@ai-sdk/openai@4.0.133",
    "@ai-sdk/anthropic@4.0.119",
    "@ai-sdk/google@4.0.137",
    "zod@4",
]
PYTHON_PACKAGES = [
    "anthropic==2.25.0",
    "ollama==0.6.5",
    "openai-agents==0.28.0",
    "langchain==1.7.1",
    "langchain-openai==1.8.11",
    "pydantic-ai-slim[openai,anthropic,google]==2.82.0",
]

if __name__ == "__main__":
    npm = ["npm", "install", "--prefix", NODE, "--no-audit", "--no-fund", "--loglevel=error"]
    once(NODE, NPM_PACKAGES, lambda: subprocess.run([*npm, *NPM_PACKAGES], check=True))
    python_environment(PYTHON, PYTHON_PACKAGES)
