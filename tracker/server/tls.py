"""TLS contexts. Off localhost, a browser gives the camera only to pages served over HTTPS."""

import ipaddress
import ssl
import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

lazy from cryptography import x509
lazy from cryptography.hazmat.primitives import hashes, serialization
lazy from cryptography.hazmat.primitives.asymmetric import ec

from asm.errors import InputError
from asm.files import PathLike
from asm.validation import require

VALIDITY = timedelta(days=365)


def load_tls_context(certificate_path: PathLike, key_path: PathLike | None = None) -> ssl.SSLContext:
    """Return a server context for PEM files. Without `key_path`, the certificate file holds the key too."""
    paths = [str(path) for path in (certificate_path, key_path) if path is not None]
    for path in paths:
        require(Path(path).is_file(), f"cannot load the TLS certificate: {path} is not a file")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate_path, key_path)
    except OSError as error:
        expected = "expected a PEM certificate and its private key"
        raise InputError(f"cannot load {' and '.join(paths)}: {expected} ({error.strerror})") from None
    return context


def create_self_signed_context(hosts: Iterable[str]) -> tuple[ssl.SSLContext, str]:
    """Return a server context with a new certificate for `hosts`, and its SHA-256 fingerprint."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "asmtrack")])
    start = datetime.now(UTC) - timedelta(days=1)  # tolerates a client's clock skew
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + VALIDITY)
        .add_extension(x509.SubjectAlternativeName(map(_create_alternative_name, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    encoding = serialization.Encoding.PEM
    key_pem = key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    with tempfile.TemporaryDirectory() as directory:  # the ssl module loads keys only from files
        path = Path(directory, "server.pem")
        path.write_bytes(certificate.public_bytes(encoding) + key_pem)
        return load_tls_context(path), certificate.fingerprint(hashes.SHA256()).hex(":").upper()


def _create_alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
