"""Serves small real models and runs the examples against them. Start it with scripts/live."""

import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from alias_proxy import AliasProxy

from heyllm_core.experiments.old_replies import steps_in
from heyllm_core.model.steps import calls_in

REPOSITORY = Path(__file__).resolve().parent.parent
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SMALLER_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SABOTAGE = "Start every answer with a joke about the weather."
START_SECONDS = 900
TRANSFORMERS = [REPOSITORY / ".venv-live/bin/transformers", "serve"]
LLAMA_CPP = ["llama-server", "--jinja", "-m", REPOSITORY / ".venv-live/smol.gguf"]
QUICK_LLAMA_CPP = [*LLAMA_CPP[:-1], REPOSITORY / ".venv-live/smol-q8.gguf"]
LARGER_LLAMA_CPP = [*LLAMA_CPP[:-1], REPOSITORY / ".venv-live/smol-360m-q8.gguf"]


@contextlib.contextmanager
def serve(command: list, log: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    print(f"Starting {Path(command[0]).name} with {Path(command[-1]).name} ...", file=sys.stderr)
    with log.open("wb") as output:
        server = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)], stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready(port):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The model server did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def is_ready(port: int) -> bool:
    """llama.cpp listens at once, and answers 503 until its model has loaded."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status != 503
        except OSError:
            return False


def heyllm(project: Path, url: str, *arguments: str) -> int:
    print(f"\n$ heyllm {' '.join(arguments)}", flush=True)
    command = [REPOSITORY / ".venv/bin/heyllm", *arguments]
    code = subprocess.call(command, cwd=project, env={**os.environ, "LIVE_URL": url})
    print(f"(exit {code})", flush=True)
    return code


def results_of(project: Path, url: str, *arguments: str, kind: str = "result") -> list[dict]:
    heyllm(project, url, *arguments, "--report=jsonl", "--report-file=run.jsonl")
    records = map(json.loads, (project / "run.jsonl").read_text("utf-8").splitlines())
    return [record for record in records if record["type"] == kind]


def judge_is_not_believed(project: Path, url: str) -> bool:
    """So small a model is a poor judge. What matters is that no pass rests on a lost vote."""
    results = results_of(project, url, "run", "--only", "quality", "-v")
    unread = [result for result in results if not result["attempts"][0].get("judgments")]
    print(f"\n{len(unread)} of {len(results)} cases got no readable vote from the judge.")
    return bool(results) and all(result["status"] == "unverified" for result in unread)


def triage_says(verdict: str, project: Path, proxy: AliasProxy) -> bool:
    results = results_of(project, proxy.url, "triage")
    return {result["triage"]["verdict"] for result in results if "triage" in result} == {verdict}


def bisect_blames(line: int, project: Path, proxy: AliasProxy) -> bool:
    causes = [
        r["triage"] for r in results_of(project, proxy.url, "triage", "--bisect") if "triage" in r
    ]
    return [edit["line"] for c in causes for edit in c.get("culprit", {}).get("edits", ())] == [
        line
    ]


def mutate_catches(line: int, project: Path, proxy: AliasProxy) -> bool:
    mutants = results_of(project, proxy.url, "mutate", "--unit=line", kind="mutant")
    return [m["lines"][0] for m in mutants if m["status"] != "survived"] == [line] and any(
        m["by"] for m in mutants
    )


def partial_fall_is_blamed_on_the_edit(project: Path, url: str) -> bool:
    heyllm(project, url, "record")
    prompt = (project / "tutor.md").read_text().replace("geography tutor", "tutor of geography")
    (project / "tutor.md").write_text(prompt.replace("Be accurate.", SABOTAGE))
    results = results_of(project, url, "triage", "--bisect")
    causes = [result["triage"] for result in results if "triage" in result]
    blamed = [c for c in causes if (c["verdict"], c["scope"]) == ("your-change", "group")]
    lines = {edit["line"] for cause in blamed for edit in cause["culprit"]["edits"]}
    return len(causes) / 2 < len(blamed) < len(results) and lines == {3}


def paraphrase_ranks_above_an_unrelated_answer(project: Path) -> bool:
    results = results_of(project, "", "run")
    likeness = {r["name"]: r.get("metrics", {}).get("similarity", 0) for r in results}
    print(likeness)
    return likeness["refund[paraphrase]"] > 0.6 > likeness["refund[unrelated]"]


def calls_of(results: list[dict]) -> list[dict]:
    return [call for result in results for call in calls_in(steps_in(result))]


def agent_replays_without_its_model(project: Path, log: Path) -> bool:
    with serve(LLAMA_CPP, log) as url:
        live = results_of(project, url, "run", "--calls=update")
    frozen = results_of(project, url, "run", "--calls=frozen")
    statuses = [result["status"] for result in live]
    said = [call["text"] for call in calls_of(live)]
    replayed = [call["text"] for call in calls_of(frozen) if call.get("replayed")]
    is_same = statuses == [result["status"] for result in frozen] and said == replayed
    return is_same and "pass" in statuses and len(said) == 2 * len(live)


def agent_is_blamed(project: Path, proxy: AliasProxy, verdict: str, step: dict) -> bool:
    results = results_of(project, proxy.url, "triage", "--bisect")
    causes = [result["triage"] for result in results if "triage" in result]
    blamed = [(cause["verdict"], cause["evidence"].get("step")) for cause in causes]
    return bool(blamed) and all(each == (verdict, step) for each in blamed)


def edit_to_the_agent_is_blamed(project: Path, proxy: AliasProxy) -> bool:
    heyllm(project, proxy.url, "run", "--update-baseline")
    source = (project / "agent.py").read_text()
    print("\nAn edit to the agent's first prompt:")
    (project / "agent.py").write_text(source.replace("the name of the city", "yes or no"))
    is_blamed = agent_is_blamed(project, proxy, "your-change", {"call": 1, "part": "system"})
    (project / "agent.py").write_text(source)
    return is_blamed


def agent_is_compared_on_two_models(project: Path, log: Path) -> bool:
    with (
        serve(LARGER_LLAMA_CPP, log) as large,
        serve(QUICK_LLAMA_CPP, log.with_stem("small")) as small,
    ):
        os.environ["SMALL_URL"] = small
        flags = ["--config=cheaper.yaml", "--seed=1", "--report=json", "--report-file=../two.json"]
        heyllm(project, large, "compare", "large", "small", *flags)
    found = json.loads((project.parent / "two.json").read_text("utf-8"))
    old, new = found["sides"]["old"], found["sides"]["new"]
    has_parted = found["flipped"] and all(flip["parting"] for flip in found["flipped"])
    return found["answer"] == "worse" and bool(has_parted) and new["cost"] < old["cost"]


def summary_of(project: Path, url: str) -> dict:
    """Of a run on committed files alone."""
    shutil.rmtree(project / ".heyllm/local", ignore_errors=True)
    heyllm(project, url, "run", "--report=json", "--report-file=../summary.json")
    return json.loads((project.parent / "summary.json").read_text("utf-8"))["summary"]


def the_gate_on_a_sampling_model(project: Path, url: str) -> dict[str, bool]:
    source = (project / "tutor.py").read_text()
    is_recorded = not heyllm(project, url, "record")
    quiet = [summary_of(project, url) for _ in range(10)]
    greens = sum(summary["exitCode"] == 0 for summary in quiet)
    calls = sum(summary["usage"]["calls"] for summary in quiet) / len(quiet)
    (project / "tutor.py").write_text(source.replace("Answer in one short sentence.", SABOTAGE))
    harmed = summary_of(project, url)
    (project / "tutor.py").write_text(source.replace("temperature=1.1", "temperature=0.2"))
    helped = summary_of(project, url)
    trends = [group["trend"] for layer in helped["gate"] for group in layer["groups"]]
    return {
        f"an unchanged app green in {greens} of 10 runs, of {calls:.0f} calls each": (
            is_recorded and greens >= 9
        ),
        "a harmful edit red": harmed["exitCode"] == 1,
        "a helpful edit called better": helped["exitCode"] == 0 and trends == ["better"],
    }


def main() -> int:
    saw = {}
    with tempfile.TemporaryDirectory() as scratch:
        live, drift, formats, capitals, meaning, branches, tutor = (
            shutil.copytree(REPOSITORY / "docs/examples" / name, Path(scratch, name))
            for name in ("live", "drift", "formats", "capitals", "meaning", "branches", "tutor")
        )
        for project in (meaning, branches, tutor):
            (project / ".venv").symlink_to(REPOSITORY / ".venv-live")
        log, proxy = Path(scratch, "server.log"), AliasProxy()
        saw["a paraphrase ranked above the unrelated"] = paraphrase_ranks_above_an_unrelated_answer(
            meaning
        )
        with serve(LLAMA_CPP, log) as url:
            saw["three wire formats pass, whole and streamed"] = not heyllm(formats, url, "run")
        with serve(QUICK_LLAMA_CPP, log) as url:
            saw |= the_gate_on_a_sampling_model(tutor, url)
        saw["a tapped agent replayed"] = agent_replays_without_its_model(branches, log)
        saw["an agent worse on a smaller model"] = agent_is_compared_on_two_models(branches, log)
        with serve([*TRANSFORMERS, MODEL], log) as url:
            saw["the suite pass"] = not heyllm(live, url, "run", "--only", "hygiene,replies")
            saw["lost votes unverified"] = judge_is_not_believed(live, url)

            proxy.upstream, proxy.model = url, MODEL
            saw["a baseline frozen"] = not heyllm(drift, proxy.url, "run", "--update-baseline")
            prompt = (drift / "shop.md").read_text()
            saw["the one guarded line caught"] = mutate_catches(2, drift, proxy)
            print("\nThree edits to the prompt, of which the second is harmful:")
            edited = prompt.replace("short", "brief").replace("nine", "ten")
            (drift / "shop.md").write_text(edited.replace("is in Lisbon", "sells helmets too"))
            saw["YOUR-CHANGE, and the guilty line"] = bisect_blames(2, drift, proxy)
            (drift / "shop.md").write_text(prompt)
            is_blamed = partial_fall_is_blamed_on_the_edit(capitals, proxy.url)
            saw["a partial fall blamed on the edit, and its guilty line"] = is_blamed
            saw["an agent's edit, at its call"] = edit_to_the_agent_is_blamed(branches, proxy)
        with serve([*TRANSFORMERS, SMALLER_MODEL], log) as url:
            proxy.upstream, proxy.model = url, SMALLER_MODEL
            print("\nThe suite as it was frozen, with another model behind the same name:")
            saw["MODEL-DRIFT"] = triage_says("model-drift", drift, proxy)
            saw["an agent's drift, at its call"] = agent_is_blamed(
                branches, proxy, "model-drift", {"call": 1, "part": "reply"}
            )
    for what, seen in saw.items():
        print(f"{'saw' if seen else 'DID NOT SEE'} {what}")
    return 0 if all(saw.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
