"""What the requests of an attempt tell its checks: the tools on offer, and each model's price."""

from collections.abc import Mapping, Sequence

from heyllm_core import wire
from heyllm_core.matchers.match import as_list
from heyllm_core.model.cases import subject_of, tap_roles
from heyllm_core.model.observation import Offer
from heyllm_core.model.steps import Step, calls_in
from heyllm_core.model.usage import price_for
from heyllm_core.wire import views
from heyllm_exec.context import Context


def offer_in(steps: Sequence[Step], context: Context) -> Offer | None:
    """None if we did not see the model's requests."""
    offer = Offer(dict.fromkeys(as_list(context.resolved.get("withheldTools", []))))
    subject = subject_of(context.case) or {}
    if calls := calls_in(steps):
        for call in calls:
            views.add_to_offer(offer, call["tools"], call["params"])
    elif subject.get("kind") in wire.BY_PROVIDER_KIND:
        extra = subject.get("extraBody", {})
        own = context.kind.model_request(context.resolved).get("tools", ())
        views.add_to_offer(offer, [*own, *map(views.tool_of, views.declared_tools(extra))], extra)
    else:
        return None
    for step in steps:
        if (step["type"] == "model" or step["type"] == "call") and "listedTools" in step:
            offer.parameters |= dict.fromkeys(step["listedTools"])
            offer.is_open = False
    return offer


def tapped_price(context: Context, step: Step) -> Mapping[str, float] | None:
    if step["type"] != "call" and step["type"] != "relay":
        return None
    providers = map(context.environment.provider, tap_roles(context.case))
    asked = next(each for each in providers if each["name"] == step["provider"])
    return price_for(step.get("model"), asked)
