"""`approvals demo` serves its pages, and a decision over HTTP reaches its effect."""

import json
import re
import subprocess
import sysconfig
import time
from pathlib import Path

import httpx

command = [Path(sysconfig.get_path("scripts"), "approvals"), "demo", "--json"]
demo = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
try:
    printed = ""
    while not printed.endswith("}\n"):
        line = demo.stdout.readline()
        assert line, "the demo ended early"
        printed += line
    shown = json.loads(printed)
    headers = {"Authorization": f"Bearer {shown['token']}"}
    with httpx.Client(base_url=shown["url"], headers=headers, timeout=120, trust_env=False) as you:
        files = re.findall(r'"(/static/[^"]+)"', you.get("/sign-in").raise_for_status().text)
        assert files, "the sign-in page names no static file"
        for path in (*files, "/metrics", "/openapi.json"):
            you.get(path).raise_for_status()
        [request] = you.get("/api/v1/requests?tool=send_email&limit=1").json()["items"]
        path = f"/api/v1/requests/{request['id']}"
        you.post(f"{path}/decision", json={"type": "approve"}).raise_for_status()
        deadline = time.monotonic() + 120
        while you.get(path).json()["status"] != "succeeded":
            assert time.monotonic() < deadline, "the effect did not run"
            time.sleep(0.1)
finally:
    demo.terminate()
    demo.wait(120)
