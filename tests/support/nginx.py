"""A real nginx in front of one or more ports."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from . import free_port, program, running

TEMP_PATHS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    {temp_paths}
    upstream app {{ {servers} }}
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://app;
            proxy_set_header Host $http_host;
            {directives}
        }}
    }}
}}
"""


@contextmanager
def nginx(*ports, directives=""):
    """Yield the address of a proxy that takes `ports` in turn.

    Its settings are nginx's defaults, but for passing `Host` on. `directives` go in the location.
    """
    binary, port = program("nginx"), free_port()
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "nginx.conf")
        config.write_text(
            CONFIG.format(
                temp_paths=" ".join(f"{name}_temp_path {name};" for name in TEMP_PATHS),
                servers=" ".join(f"server 127.0.0.1:{each};" for each in ports),
                port=port,
                directives=directives,
            )
        )
        with running([binary, "-p", folder, "-c", config, "-e", "stderr"], port):
            yield f"http://127.0.0.1:{port}"
