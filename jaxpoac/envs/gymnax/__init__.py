"""The adapters from gymnax and to it."""
