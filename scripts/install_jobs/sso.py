"""Somebody signs in through a stand-in for a provider, on loopback."""

import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey
from starlette.testclient import TestClient

from langgraph_approvals.inbox import Inbox
from langgraph_approvals.server import OIDC, Reviewer, create_app

os.environ["no_proxy"] = "*"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(replies[self.path]).encode())

    do_POST = do_GET


server = HTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
url, key = f"http://127.0.0.1:{server.server_port}", RSAKey.generate_key(auto_kid=True)
names = ("authorization_endpoint", "token_endpoint", "jwks_uri")
places = {name: f"{url}/{name}" for name in names}
replies = {
    "/.well-known/openid-configuration": {"issuer": url, **places},
    "/jwks_uri": {"keys": [key.as_dict(private=False)]},
}

with Inbox() as inbox:
    app = create_app(inbox, sso=OIDC(url, "approvals", "secret", timeout=120))
    browser = TestClient(app, follow_redirects=False)
    asked = dict(parse_qsl(urlsplit(browser.get("/sso/start").headers["location"]).query))
    claims = {"iss": url, "aud": "approvals", "sub": "ana", "roles": ["finance"]}
    claims |= {"nonce": asked["nonce"], "iat": int(time.time()), "exp": int(time.time()) + 3600}
    token = jwt.encode({"alg": "RS256", "kid": key.kid}, claims, key)
    replies["/token_endpoint"] = {"access_token": "a", "token_type": "Bearer", "id_token": token}
    browser.get("/sso/callback", params={"code": "c", "state": asked["state"]})
    assert browser.get("/").status_code == 200
    assert inbox.reviewers() == [Reviewer("ana", ["finance"])]
