"""nginx on loopback, with the manual's configuration."""

import re
import socket
import ssl

from tests.api.receiver import self_signed
from tests.fleet.stack import require
from tests.servers import ROOT, Process, wait_for

SURROUNDINGS = """
daemon off;
pid {folder}/nginx.pid;
events {{}}
http {{
    access_log off;
    # The manual's settings have to override this, as they do the default of 60 s.
    proxy_read_timeout 1s;
    {temporary}
    {documented}
}}
"""


class Nginx(Process):
    def __init__(self, folder, port: int, api_url: str):
        require("nginx", "openssl")
        manual = (ROOT / "docs" / "operations.md").read_text()
        documented = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]
        documented = documented.replace("443", f"127.0.0.1:{port}")
        documented = documented.replace("http://192.168.1.10:8000", api_url)
        documented = re.sub("/etc/nginx|/var/log/nginx", str(folder), documented)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = " ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        config = folder / "nginx.conf"
        config.write_text(
            SURROUNDINGS.format(folder=folder, temporary=temporary, documented=documented)
        )
        self_signed(folder / "hibiki.crt", folder / "hibiki.key")
        self.trust = ssl.create_default_context(cafile=folder / "hibiki.crt")
        self.port = port
        self.url = f"https://localhost:{port}"
        super().__init__(["nginx", "-e", "stderr", "-c", config], folder / "nginx.log")
        wait_for(lambda: socket.create_connection(("127.0.0.1", port)), ignoring=(OSError,)).close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
