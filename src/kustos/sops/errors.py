"""The one error of decryption."""


class SopsError(Exception):
    """A key or a file cannot be used. The message never holds a plaintext or a private key."""
