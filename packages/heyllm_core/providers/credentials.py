"""Signs in to Bedrock and Vertex, with the vendors' own libraries, which are optional extras.

All that they hand over is registered as a secret, since an error may quote a request's headers.
"""

import functools
import threading
import warnings
from pathlib import Path
from typing import Any

from heyllm_core.model.chat import Settings
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.runtime.http import Call
from heyllm_core.text import secrets
from heyllm_core.text.display import excerpt
from heyllm_core.text.key_shapes import looks_random
from heyllm_core.wire.contract import region_of
from heyllm_core.wire.frames import NEEDS_BOTOCORE

_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_GOOGLE_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_OR_A_KEY = "or name a key's variable under `apiKeyEnv`"
_lock = threading.Lock()  # Calls that start together sign in once.


def aws_signature(settings: Settings, env_vars: EnvVars, call: Call) -> dict[str, str]:
    """The headers that sign the call, whose own are in lower case. May raise ProviderError."""
    try:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError as error:
        raise ProviderError(f"signing a request to Bedrock {NEEDS_BOTOCORE}") from error
    try:
        with _lock:
            found = _aws_credentials(env_vars.get("AWS_PROFILE"), *map(env_vars.get, _AWS_KEYS))
        keys = found and found.get_frozen_credentials()
    except (BotoCoreError, ClientError, OSError, RuntimeError, ValueError) as error:
        raise ProviderError(f"cannot sign in to AWS: {excerpt(str(error), 400)}") from error
    if not keys:
        fix = f"set {_AWS_KEYS[0]} and {_AWS_KEYS[1]}, or AWS_PROFILE, {_OR_A_KEY}"
        raise ProviderError(f"there are no AWS credentials to sign the request with; {fix}")
    for name, value in zip(_AWS_KEYS, (keys.access_key, keys.secret_key, keys.token), strict=False):
        if value and looks_random(value):  # A made-up one may be an ordinary word.
            secrets.add(secrets.name_for(name, value), value)
    # A proxy on the way may change any other header.
    covered = {
        k: v for k, v in call.headers.items() if k == "content-type" or k.startswith("x-amz")
    }
    signed = AWSRequest(call.method, call.url, covered, call.body)
    SigV4Auth(keys, "bedrock", region_of(settings)).add_auth(signed)
    secrets.add_unnamed(signed.headers["authorization"].rpartition("=")[2])
    return {name.lower(): value for name, value in signed.headers.items()}


@functools.cache
def _aws_credentials(
    profile: str | None, key_id: str | None, secret: str | None, token: str | None
) -> Any:
    """botocore would not see the variables of an env file. It renews what expires by itself."""
    from botocore.credentials import Credentials

    if key_id and secret:
        return Credentials(key_id.strip(), secret.strip(), token and token.strip())
    from botocore.session import Session

    return Session(profile=profile).get_credentials()


def google_token(env_vars: EnvVars, root: Path) -> dict[str, str]:
    """The headers that carry an access token. May raise ProviderError."""
    try:
        from google.auth import exceptions
        from google.auth.transport.requests import Request
    except ImportError as error:
        fix = f"install heyllm with its extra, as in pip install '.[vertex]', {_OR_A_KEY}"
        raise ProviderError(f"signing in to Vertex needs google-auth; {fix}") from error
    file, headers = env_vars.get(_GOOGLE_FILE), dict[str, str]()
    try:
        with _lock:
            found = _google_credentials(str(root / file) if file else None)
            if found is None:
                fix = (
                    f"run `gcloud auth application-default login`, set {_GOOGLE_FILE}, {_OR_A_KEY}"
                )
                raise ProviderError(f"there are no Google credentials; {fix}")
            if not found.valid:
                found.refresh(Request())
            found.apply(headers)
            secrets.add("google-token", found.token)
    except (exceptions.GoogleAuthError, OSError, ValueError) as error:
        may_pass = isinstance(error, exceptions.TransportError) or getattr(
            error, "retryable", False
        )
        said = excerpt(str(error.args[0] if error.args else error), 400)
        raise ProviderError(f"cannot sign in to Google: {said}", retry=may_pass) from error
    return headers


@functools.cache
def _google_credentials(file: str | None) -> Any:
    import google.auth

    library: Any = google.auth  # Its functions have no types.
    with warnings.catch_warnings(action="ignore"):  # They would land among a tool's own messages.
        if file:
            return library.load_credentials_from_file(file, _GOOGLE_SCOPES)[0]
        try:
            return library.default(_GOOGLE_SCOPES)[0]
        except library.exceptions.DefaultCredentialsError:
            return None
