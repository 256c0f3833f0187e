"""The HTTP and WebSocket server of `asmtrack live` and `asmtrack serve`."""

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8765
DEFAULT_MAX_CLIENTS = 64
