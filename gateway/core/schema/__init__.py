"""JSON Schema. Nothing outside this package knows where a schema keeps its parts."""
