"""What `check` and `serve` both say of a config."""

from gateway.config.load import Config


def describe_source(config: Config) -> str:
    if config.files:
        return f"config: {config.files[0].absolute()}"
    return "config: no file was read, only the environment. Name one with --config."
