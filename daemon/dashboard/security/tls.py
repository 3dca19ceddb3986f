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

# Apple's systems refuse a certificate that lasts longer.
LIFE = timedelta(days=825)
RENEW_WITHIN = timedelta(days=180)


def certificate_files(settings: DashboardSettings, folder: Path) -> tuple[Path, Path, str]:
    """The certificate, its key and its SHA-256 fingerprint. Our own is kept for as long as it fits."""
    certificate, key = folder / "certificate.pem", folder / "private-key.pem"
    if settings.certificate:
        certificate, key = settings.certificate, settings.private_key or settings.certificate
        return certificate, key, _fingerprint(_load(certificate, key))
    names = [x509.IPAddress(ip) if (ip := ip_of(name)) else x509.DNSName(name) for name in host_names(settings)]
    with suppress(NasionError):
        kept = _load(certificate, key)
        covered = kept.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if set(names) <= set(covered) and kept.not_valid_after_utc - datetime.now(UTC) > RENEW_WITHIN:
            return certificate, key, _fingerprint(kept)
    return certificate, key, _fingerprint(_sign(names, certificate, key))


def _load(certificate: Path, key: Path) -> x509.Certificate:
    try:
        key.open().close()
        loaded = x509.load_pem_x509_certificate(certificate.read_bytes())
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except (ssl.SSLError, ValueError) as error:
        files = certificate if certificate == key else f"{certificate} and {key}"
        raise NasionError(f"{files}: not a PEM certificate with its own unencrypted private key") from error
    except OSError as error:
        raise NasionError(f"{error.filename}: {error.strerror}") from error
    return loaded


def _sign(names: list[x509.IPAddress | x509.DNSName], certificate: Path, key: Path) -> x509.Certificate:
    secret, start = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC) - timedelta(days=1)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "nasion dashboard")])
    signed = (
        x509.CertificateBuilder(subject, subject, secret.public_key(), x509.random_serial_number(), start, start + LIFE)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        # Whoever trusts this certificate trusts no other because of it.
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
