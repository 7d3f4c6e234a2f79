"""The status page: a loopback server, and the live views that it sends to the browser."""
