"""The stages that make a provider's reply whole."""
