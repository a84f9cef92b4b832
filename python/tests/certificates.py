"""An origin with TLS, under an authority of its own."""

import ssl
import subprocess

from origin import Origin


class SecureOrigin(Origin):
    """`authority` is the file by which to trust it."""

    def __init__(self, folder, name="localhost"):
        def issue(subject, *options):
            key = [
                "-newkey",
                "ec",
                "-pkeyopt",
                "ec_paramgen_curve:P-256",
                "-nodes",
                "-keyout",
                f"{subject}.key",
            ]
            command = [
                "openssl",
                "req",
                "-x509",
                *key,
                "-subj",
                f"/CN={subject}",
                "-out",
                f"{subject}.pem",
                *options,
            ]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)

        issue("root")
        issue(
            "site",
            "-CA",
            "root.pem",
            "-CAkey",
            "root.key",
            "-addext",
            "basicConstraints=CA:FALSE",
            "-addext",
            f"subjectAltName=DNS:{name}",
        )
        self.authority, self.context = str(folder / "root.pem"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(folder / "site.pem", folder / "site.key")
        super().__init__()
        self.base = f"https://{name}:{self.server_port}"

    def finish_request(self, request, client_address):
        try:
            secured = self.context.wrap_socket(request, server_side=True)
        except OSError:
            return
        with secured:
            super().finish_request(secured, client_address)
