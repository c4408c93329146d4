"""Which provider a request goes to, and which it goes to next."""
