"""The config file, the presets and the model rules."""
