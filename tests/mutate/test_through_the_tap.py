"""Mutating the prompts that an app builds and sends itself."""

import json

import pytest

from harness.apps import order_model, write_agent
from harness.project import layer
from harness.servers import chat
from harness.tapped import LAYERS, function, suite, tapped
from heyllm_mutate import sent

pytestmark = pytest.mark.slow

SHIPPED = {"prompt": "A1", "expect": {"text": "shipped"}}


def looks_up_if_told(request):
    return order_model(request) if "Look each order up." in request.text else chat("No idea.")


def mutants(ran):
    return {mutant["text"]: mutant["status"] for mutant in ran.of_type("mutant")}


@pytest.mark.parametrize("way", ["function", "serve", "exec"])
def test_the_line_that_a_case_needs_is_caught(project, serve, way):
    kind, case, keys = LAYERS[way]
    case = json.loads(json.dumps(case).replace('"system": "Look each order up.", ', ""))
    write_agent(project)
    suite(project, serve(looks_up_if_told), layer(kind, {"a": case}, tap="model", **keys))
    ran = project.run("--unit", "line", command="mutate")
    assert mutants(ran) == {
        "You help with orders.": "survived",
        "Look each order up.": "caught",
        "Be brief.": "survived",
    }
    assert f"sent by {kind} (agent.py:5), line 3" in ran.out


def test_prompts_that_differ_in_values_are_one_and_the_values_stay(project, serve):
    function(
        project,
        """
name = said[0]["content"]
facts = {"Ann": "Her parcel left on Monday.", "Bob": "A refund is due.\\nIt was approved."}
system = f"You are talking to {name} now.\\n\\nSay please.\\n\\nFacts:\\n{facts[name]}"
return ask([{"role": "system", "content": system}, *said])["content"]""",
    )
    server = serve(lambda request: chat("please" * ("Say please." in request.text) + "."))
    cases = {name: {"prompt": name, "expect": {"text": "please"}} for name in ("Ann", "Bob")}
    suite(project, server, tapped(cases))
    ran = project.run(command="mutate")
    (prompt,) = ran.of_type("prompt")
    assert (prompt["cases"], prompt["passWithout"]) == (2, [])
    assert mutants(ran) == {
        "You are talking to Bob now.": "survived",
        "Say please.": "caught",
        "Facts:": "survived",
    }
    assert "taken for values: 6, 7" in ran.out
    systems = [request.json["messages"][0]["content"] for request in server.requests]
    assert "\nSay please.\n\nFacts:\nHer parcel left on Monday." in systems


def test_instructions_in_a_user_message_are_mutated_but_not_the_question(project, serve):
    function(
        project,
        """
text = "Answer in French.\\n\\nQuestion: " + said[0]["content"]
return ask([{"role": "user", "content": text}])["content"]""",
    )
    server = serve(lambda request: chat("Oui" if "French" in request.text else "Yes"))
    suite(project, server, tapped({"a": {"prompt": "Is it so?", "expect": {"text": "Oui"}}}))
    assert mutants(project.run(command="mutate")) == {"Answer in French.": "caught"}
    assert len(server.seen("Is it so?")) == len(server.requests)


def test_a_mutant_that_was_never_sent_does_not_survive(project, serve):
    function(
        project,
        """
import os
first = not os.path.exists("once")
open("once", "w").close()
system = "Always be kind to people." if first else "Quite another text, by now."
return ask([{"role": "system", "content": system}, *said])["content"]""",
    )
    suite(project, serve(lambda _: chat("shipped")), tapped({"a": SHIPPED}))
    ran = project.run(command="mutate")
    assert (ran.code, mutants(ran)) == (2, {"Always be kind to people.": "unverified"})


def test_an_edit_to_the_app_is_not_answered_from_memory(project, serve):
    server = serve(looks_up_if_told)
    write_agent(project)
    suite(project, server, tapped({"a": SHIPPED}))
    flags = ("--unit", "line", "--changed-only")
    project.run(*flags, command="mutate")
    assert {m["cached"] for m in project.run(*flags, command="mutate").of_type("mutant")} == {True}
    write_agent(project, "Be brief.", "Look each order up.")
    assert set(mutants(project.run(*flags, command="mutate")).values()) == {"survived"}


def test_a_dry_run_counts_from_the_baseline(project, serve):
    server = serve(looks_up_if_told)
    write_agent(project)
    suite(project, server, tapped({"a": SHIPPED}))
    assert "only a run or a baseline shows" in project.call("heyllm mutate --dry-run").err
    project.run("--update-baseline")
    ran = project.call("heyllm mutate --dry-run --unit line")
    assert "3 mutants, 1 case" in ran.out and "at most 12 if no case" in ran.out
    assert len(server.requests) == 2


RULES = "You answer from the documents.\nCite them.\n\nDocuments:\n"


@pytest.mark.parametrize(
    ("texts", "count"),
    [
        (["Today is 1 May 2026. Be kind.", "Today is 2 May 2026. Be kind."], 1),
        ([RULES + "Alpha is first.\nBeta follows.", RULES + "Beta follows.\nGamma ends it."], 1),
        ([RULES + "A long text about returns, " * 9, RULES + "Nothing like that at all. " * 9], 1),
        (["Be kind.\nBe brief.", "Be kind.\nBe brief.\nGive this customer a discount."], 2),
        (["You sort questions by topic.", "You write the final answer."], 2),
    ],
)
def test_which_prompts_have_one_template(texts, count):
    assert len(sent.group((str(n), text) for n, text in enumerate(texts))) == count
