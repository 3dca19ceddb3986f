"""The certificate that the dashboard shows on a network: the site's, or one that it signs itself."""

import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from nasion.daemon.dashboard.address import host_names, ip_of
from nasion.daemon.settings.dashboard import DashboardSettings
from nasion.daemon.storage.json_files import write_private
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors

# Apple's systems refuse a certificate that lasts longer.
LIFE = timedelta(days=825)
RENEW_WITHIN = timedelta(days=180)


def certificate_files(settings: DashboardSettings, folder: Path) -> tuple[Path, Path, str]:
    """The certificate, its key and its SHA-256 fingerprint. A self-signed one is made or renewed if need be."""
    if settings.certificate:
        key = settings.private_key or settings.certificate
        return settings.certificate, key, _fingerprint(_load(settings.certificate, key))
    certificate = folder / "certificate.pem"
    key = folder / "private-key.pem"
    names = [x509.IPAddress(ip) if (ip := ip_of(name)) else x509.DNSName(name) for name in host_names(settings)]
    with suppress(NasionError):
        kept = _load(certificate, key)
        covered = kept.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if set(names) <= set(covered) and kept.not_valid_after_utc - datetime.now(UTC) > RENEW_WITHIN:
            return certificate, key, _fingerprint(kept)
    return certificate, key, _fingerprint(_sign(names, certificate, key))


def _load(certificate: Path, key: Path) -> x509.Certificate:
    try:
        with file_errors(key):
            key.open().close()
        with file_errors(certificate):
            loaded = x509.load_pem_x509_certificate(certificate.read_bytes())
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except (ssl.SSLError, ValueError) as error:
        files = certificate if certificate == key else f"{certificate} and {key}"
        raise NasionError(f"{files}: not a PEM certificate with its own unencrypted private key") from error
    return loaded


def _sign(names: list[x509.IPAddress | x509.DNSName], certificate: Path, key: Path) -> x509.Certificate:
    secret = ec.generate_private_key(ec.SECP256R1())
    start = datetime.now(UTC) - timedelta(days=1)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "nasion dashboard")])
    signed = (
        x509.CertificateBuilder(subject, subject, secret.public_key(), x509.random_serial_number(), start, start + LIFE)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        # It cannot sign other certificates, so trusting it is safe.
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(secret, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    write_private(key, secret.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    write_private(certificate, signed.public_bytes(pem))
    return signed


def _fingerprint(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex(":").upper()
