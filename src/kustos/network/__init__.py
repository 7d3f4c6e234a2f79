"""The one way out to the network: whom to trust and which proxy to use, by the rules of Go programs.

`tls` and `proxy` decide. `session` (for the event loop) and `blocking` (for builds and cloud SDKs) send requests, and
`pool` sends the many that go to an API server.
"""


class NetworkConfigError(ValueError):
    """A certificate, a key or a proxy's address cannot be used. The message does not quote it."""
