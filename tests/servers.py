"""Starts `fewlabel annotate` or `fewlabel serve` in a subprocess, with an HTTP client for it."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

PROGRAM = (Path(sys.executable).parent / "fewlabel",)


class Server:
    def __init__(self, arguments, folder, env=(), command=PROGRAM, port=0):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, *map(os.fspath, arguments), "--port", str(port)],
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=folder,
            env={**os.environ, **dict(env)},
            text=True,
        )
        line = self.process.stdout.readline()
        assert line, self.log()
        self.address = line.split()[-1]
        self.root, _, self.token = self.address.partition("#token=")
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        self.client = httpx.Client(base_url=self.root, headers=headers, timeout=60, trust_env=False)

    def log(self):
        self._log.seek(0)
        return self._log.read().decode()

    def api(self, name, status=200, **body):
        response = self.client.post(f"/api/{name}", json=body)
        assert response.status_code == status, response.text
        return response.json()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.client.close()
