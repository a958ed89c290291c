"""Failed calls, which become a result's `llm.error` and never leave this package as exceptions."""


class CallError(Exception):
    """One question got no usable answer. The message is our own text, never the provider's."""


class EndpointError(CallError):
    """The endpoint is at fault, so other questions would probably fail too."""
