"""Certificate authorities as people make them, with few extensions."""

import datetime
import ipaddress
import ssl
import tempfile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM
# The name under which a test proxy reaches a test server. It is never looked up.
FAR_HOST = "far.invalid"


class Authority:
    """It has no keyUsage, like one from a plain `openssl req -x509`."""

    def __init__(self, name="kubernetes", *, key_identifier=True):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN={name}")
        self._identified = key_identifier
        extensions = [x509.BasicConstraints(True, None)]
        if key_identifier:
            extensions.append(x509.SubjectKeyIdentifier.from_public_key(self._key.public_key()))
        self.pem = self._sign(self._name, self._key, extensions)

    def key_pair(self):
        key = ec.generate_private_key(ec.SECP256R1())
        names = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName(FAR_HOST)]
        extensions = [x509.SubjectAlternativeName(names)]
        if self._identified:
            extensions.append(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()))
        private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return self._sign(x509.Name.from_rfc4514_string("CN=leaf"), key, extensions), private

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(b"".join(self.key_pair()))
            context.load_cert_chain(file.name)
        return context

    def _sign(self, subject, key, extensions):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(self._name, subject, key.public_key(), serial, now - day, now + day)
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)
