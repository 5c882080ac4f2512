"""Certificates from the openssl program, in the layout of cert-manager's Secrets."""

import ssl
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

_ECDSA = ("-newkey=ec", "-pkeyopt=ec_paramgen_curve:P-256")


class Authority:
    def __init__(self, parent: Path) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        self._folder = Path(tempfile.mkdtemp(prefix="authority-", dir=parent))
        subject = f"/CN={self._folder.name}"
        self._request(*_ECDSA, "-days=365", "-subj", subject, "-keyout=ca.key", "-out=ca.crt")
        self.certificate = (self._folder / "ca.crt").read_text()
        self.key = (self._folder / "ca.key").read_text()

    def issue(
        self, name: str = "test.example", days: int = 90, *, rsa: bool = False
    ) -> dict[str, str]:
        """A Secret's files. The certificate is also for 127.0.0.1."""
        self._request(
            *(["-newkey=rsa:3072"] if rsa else _ECDSA),
            *(f"-days={days}", "-subj", f"/CN={name}", "-keyout=tls.key", "-out=tls.crt"),
            *("-CA=ca.crt", "-CAkey=ca.key", "-addext=basicConstraints=critical,CA:FALSE"),
            f"-addext=subjectAltName=DNS:{name},IP:127.0.0.1",
        )
        files = ("ca.crt", "tls.crt", "tls.key")
        return {file: (self._folder / file).read_text() for file in files}

    def revoke(self, certificate: str) -> str:
        """A revocation list that has it."""
        (self._folder / "index").write_text("")
        (self._folder / "revoked.crt").write_text(certificate)
        (self._folder / "ca.cnf").write_text("[ca]\ndefault_ca=own\n[own]\ndatabase=index\n")
        signer = ("ca", "-config=ca.cnf", "-cert=ca.crt", "-keyfile=ca.key", "-md=sha256")
        self._run(*signer, "-revoke=revoked.crt")
        return self._run(*signer, "-gencrl", "-crldays=30")

    def _request(self, *flags: str) -> None:
        self._run("req", "-x509", "-nodes", *flags)

    def _run(self, *arguments: str) -> str:
        command = ["openssl", *arguments]
        return subprocess.run(
            command, cwd=self._folder, check=True, capture_output=True, text=True, timeout=60
        ).stdout


def client_context(authorities: str, files: Mapping[str, str] | None = None) -> ssl.SSLContext:
    """One that trusts `authorities`, and shows the certificate in `files` if it is given."""
    context = ssl.create_default_context(cadata=authorities)
    if files:
        with tempfile.NamedTemporaryFile("w") as pair:
            pair.write(files["tls.crt"] + files["tls.key"])
            pair.flush()
            context.load_cert_chain(pair.name)
    return context


def describe(certificate: str) -> str:
    """As `openssl x509 -text` does."""
    command = ["openssl", "x509", "-noout", "-text"]
    return subprocess.check_output(command, input=certificate, text=True, timeout=60)
