"""Cuts a reply's bytes into JSON documents."""
