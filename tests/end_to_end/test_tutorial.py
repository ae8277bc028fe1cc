"""Every command of the tutorial runs, ends as it says, and prints what it shows."""

import re
import subprocess

import pytest

from harness.project import REPOSITORY
from harness.system import free_port, need

pytestmark = pytest.mark.slow

TUTORIAL = (REPOSITORY / "docs/tutorial.md").read_text("utf-8")
END = "ended with "


def test_the_tutorial(project):
    need("curl")
    port, printed, everything = str(free_port()), "", ""
    options = {"stdin": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with project.start(["sh"], **options) as shell:

        def read_until(text):
            lines = [shell.stdout.readline()]
            while lines[-1] and text not in lines[-1]:
                lines.append(shell.stdout.readline())
            return "".join(lines)

        def run(command):
            print(f'{command}\necho "{END}$?"', file=shell.stdin, flush=True)
            out, _, code = read_until(END).rpartition(END)
            assert code.strip() == (command.partition("# exits ")[2] or "0"), f"{command}\n{out}"
            return out

        try:
            for language, block in re.findall(r"(?ms)^```(sh|text)\n(.*?)^```", TUTORIAL):
                if language == "text":
                    assert set(block.splitlines()) - {"..."} <= set(printed.splitlines()), printed
                    continue
                printed = "".join(map(run, block.replace("8099", port).splitlines()))
                everything += printed
                if "cd shop" in block:
                    config = project.path / "shop/heyllm.yaml"
                    config.write_text(config.read_text().replace("8099", port))
                if block.endswith("&\n") and port not in printed:
                    assert port in read_until("\n")  # The mock prints its address once it is ready.
        finally:
            shell.communicate("kill $! 2>/dev/null\n")

    readme = (REPOSITORY / "README.md").read_text("utf-8")
    shown = re.search(r"(?ms)^\$ heyllm triage --bisect\n(.*?)^```", readme)[1]
    assert set(shown.splitlines()) - {"..."} <= set(everything.splitlines())
