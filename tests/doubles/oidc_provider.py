"""An OIDC provider on loopback: discovery, signing keys, and the authorization code flow with PKCE."""

import hashlib
import html
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.utils import base64url_encode

AUDIENCE, CLIENT_ID = "triton-rag", "triton-rag-page"


class OidcProvider:
    """`users` maps each name to its groups. The sign-in page has a link for each, and one named Cancel."""

    def __init__(self, users=None):
        self.users = users or {}
        self.token_seconds, self.refresh_tokens = 300, False
        # While `down`, every request gets 503. While `answering` is clear, every request hangs.
        self.down, self.answering = False, threading.Event()
        self.answering.set()
        self.keys, self.codes, self.sessions, self.requests = {}, {}, {}, []
        self.rotate()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.issuer = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def settings(self, **more):
        """Returns the table `[gateway.oidc]`."""
        return {"issuer": self.issuer, "audience": AUDIENCE, "client_id": CLIENT_ID, **more}

    def rotate(self, keep_old=True):
        self.key_id = secrets.token_hex(4)
        self.keys = (self.keys if keep_old else {}) | {self.key_id: rsa.generate_private_key(65537, 2048)}

    def claims(self, user, groups=(), **changes):
        """A change to None leaves that claim out."""
        usual = {"iss": self.issuer, "aud": AUDIENCE, "sub": user, "exp": time.time() + self.token_seconds}
        claims = usual | {"groups": groups} | changes
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, user, groups=(), **changes):
        claims = self.claims(user, groups, **changes)
        return jwt.encode(claims, self.keys[self.key_id], "RS256", {"kid": self.key_id})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, url = self.server.provider, urlsplit(self.path)
        provider.requests.append(url.path)
        provider.answering.wait()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        routes = {
            "/.well-known/openid-configuration": self._discovery,
            "/keys": self._keys,
            "/authorize": self._authorize,
            "/token": self._token,
        }
        if provider.down or url.path not in routes:
            return self._send({"error": "unavailable"}, 503 if provider.down else 404)
        routes[url.path](provider, dict(parse_qsl(body or url.query)))

    do_POST = do_GET

    def _discovery(self, provider, _):
        paths = {"jwks_uri": "/keys", "authorization_endpoint": "/authorize", "token_endpoint": "/token"}
        self._send({"issuer": provider.issuer} | {key: provider.issuer + path for key, path in paths.items()})

    def _keys(self, provider, _):
        as_jwk = jwt.get_algorithm_by_name("RS256").to_jwk
        keys = [as_jwk(key.public_key(), as_dict=True) | {"kid": kid} for kid, key in provider.keys.items()]
        self._send({"keys": keys})

    def _authorize(self, provider, asked):
        required = {"response_type": "code", "client_id": CLIENT_ID, "code_challenge_method": "S256"}
        if not (required.items() <= asked.items() and {"code_challenge", "redirect_uri"} <= asked.keys()):
            return self._send({"error": "invalid_request"}, 400)
        choices = {"Cancel": {"error": "access_denied"}}
        for user in provider.users:
            provider.codes[code := secrets.token_hex()] = user, asked
            choices[user] = {"code": code}
        page = "<!doctype html><title>Sign in</title>"
        for label, reply in choices.items():
            back = f"{asked['redirect_uri']}?{urlencode(reply | {'state': asked.get('state', '')})}"
            page += f'<p><a href="{html.escape(back)}">{html.escape(label)}</a>'
        self._send(page)

    def _token(self, provider, sent):
        if sent.get("grant_type") == "refresh_token" and sent.get("client_id") == CLIENT_ID:
            return self._grant(provider, provider.sessions.pop(sent.get("refresh_token"), None))
        user, asked = provider.codes.pop(sent.get("code"), (None, {}))
        challenge = base64url_encode(hashlib.sha256(sent.get("code_verifier", "").encode()).digest()).decode()
        matching = all(sent.get(name) == asked.get(name) for name in ("client_id", "redirect_uri"))
        granted = sent.get("grant_type") == "authorization_code" and challenge == asked.get("code_challenge")
        self._grant(provider, user if matching and granted else None)

    def _grant(self, provider, user):
        if not user:
            return self._send({"error": "invalid_grant"}, 400)
        token = provider.token(user, provider.users[user])
        reply = {"access_token": token, "token_type": "Bearer", "expires_in": provider.token_seconds}
        if provider.refresh_tokens:
            reply["refresh_token"] = secrets.token_hex()
            provider.sessions[reply["refresh_token"]] = user
        self._send(reply)

    def _send(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if isinstance(body, str) else "application/json")
        self.send_header("Access-Control-Allow-Origin", "*")
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass
