"""What is said of a host that is reached and not listed, or listed and not reached."""

import re
from collections.abc import Sequence

from heyllm_core.text.display import some
from heyllm_core.text.origins import address_of, is_loopback

NOT_PROBED = "it would run your app again"


def listing_of(origin: str) -> str:
    """The YAML that makes it a service."""
    labels = address_of(origin)[0].split(".")
    name = next((each for each in labels if re.fullmatch(r"(?!api$|www$)[a-z][\w-]*", each)), "")
    return (
        f'services: {{{"local" if is_loopback(origin) or not name else name}: {{url: "{origin}"}}}}'
    )


def why_not_probed(origins: Sequence[str]) -> str:
    return (
        f"{NOT_PROBED}, and nobody can tell what that would repeat at {some(origins)}. List it, "
        f"as in `{listing_of(origins[0])}`; or, if repeating is harmless, write "
        "`settings: {triage: {probeApps: true}}`"
    )


def saw_no_call(service: str) -> str:
    return (
        f"the service {service} saw no call in this run. If the app does call it, its client "
        "ignores the proxy, as aiohttp does without trust_env=True, fetch before Node 22.21, and "
        "Go on loopback; probes would then repeat its writes. Give the service a `urlEnv`, and "
        "have the app read its address from that variable"
    )
