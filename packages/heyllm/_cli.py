"""The heyllm command."""

import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import click

from heyllm import _pipeline
from heyllm_core import __version__
from heyllm_core.cli import flags, lifecycle, programs, report_files, usage
from heyllm_core.errors import Refusal
from heyllm_core.suite.finding import test_files

_print_pipeline = click.option(
    "--print-pipeline", is_flag=True, help="Print the equivalent shell line, and stop."
)


_triage = click.option(
    "--triage", is_flag=True, help="Find the cause of each red that involved a model."
)
_targets = click.argument("targets", nargs=-1, type=click.Path(readable=False))
_FORWARDED: dict[str, str] = {}
_NOT_FOR_MUTATE = ("update_baseline", "judgments", "calls", "resume", "shard", "against")
_ALIASES = {"ls": "list", "cases": "list", "status": "pipelines"}


def _become(tool: str, arguments: list[str]) -> NoReturn:
    path = programs.require(tool)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited
    os.execv(path, [path, *arguments])


class _Launcher(click.Group):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        args = [_ALIASES.get(args[0], args[0]), *args[1:]]
        if args[0] == "help" and len(args) > 1:
            args = [_ALIASES.get(args[1], args[1]), "--help"]
        tool = f"heyllm-{args[0]}"
        if ctx.resilient_parsing:  # only completing
            return super().resolve_command(ctx, args)
        if args[0] in _FORWARDED:
            program, *words = _FORWARDED[args[0]].split()
            _become(program, [*words, *args[1:]])
        if args[0] not in self.commands and os.sep not in tool and programs.find(tool):
            _become(tool, args[1:])
        return super().resolve_command(ctx, args)


@click.group(
    "heyllm",
    cls=_Launcher,
    context_settings=usage.CONTEXT,
    epilog=usage.example_text("heyllm init\nheyllm run --tags smoke"),
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def launcher() -> None:
    """Test software built on language models.

    Any other command, `heyllm NAME`, runs the program heyllm-NAME.
    """


def _command(example: str, *tools: str) -> Callable[[Callable[..., Any]], click.Command]:
    """A command of the launcher, with the flags of these tools."""
    # Lint has ways of printing that only some commands want. The others keep their --json.
    params = flags.options_for(*tools, launcher=flags.LINT in tools)
    return launcher.command(params=params, epilog=usage.example_text(example))


def _hand_over(tool: str, options: dict[str, Any], *words: str) -> NoReturn:
    """For a command that is one tool's work. `tool` may name a subcommand."""
    program, *subcommand = tool.split()
    targets = flags.operands(options.get("targets", ()))
    _become(program, [*subcommand, *words, *flags.arguments_for(tool, options), *targets])


@_command("heyllm run --profile ci --strict --max-spend 200000", *_pipeline.RUN_TOOLS)
@_triage
@_print_pipeline
def run(**options: Any) -> int:
    """Run the suite, cheap layers first.

    Exits 0 for PASS, NO REGRESSION or WARN, 1 for FAIL, and 2 for NOT VERIFIED.
    """
    return _run(options)


@launcher.command(
    params=[
        option
        for option in flags.options_for(flags.LINT, flags.GATE_RECORD, launcher=True)
        if option.name not in ("resume", "against")
    ],
    epilog=usage.example_text("heyllm record\nheyllm record --accept --only replies"),
)
@_targets
@_print_pipeline
def record(**options: Any) -> int:
    """Record how the suite usually does, for `run` to weigh its reds against.

    It asks only about what changed. If something got worse, it shows that, writes nothing and exits
    1, unless you accept it. With TARGETS it takes test files, as `test` does.
    """
    return _start(_pipeline.RECORD_TOOLS, options | {"for_record": True, "no_ledger": True})


@_command("heyllm triage --only replies --max-spend 50000", *_pipeline.RUN_TOOLS)
@_print_pipeline
def triage(**options: Any) -> int:
    """Run the suite, and say whose fault each red is. The same as `run --triage`."""
    return _run(options | {"triage": True})


@_command("heyllm test evals/ --min-pass-rate 0.9", *_pipeline.RUN_TOOLS)
@_targets
@_triage
@_print_pipeline
def test(targets: tuple[str, ...], **options: Any) -> int:
    """Run the *_test and *-test files under TARGETS (default: here), each as a layer."""
    if options["calibrate"] and not targets and not any(test_files(Path())):
        _hand_over(flags.CALIBRATE, options | {"targets": [options["calibrate"]]})
    return _run(options | {"targets": targets or ["."]})


@launcher.command(
    "list",
    params=[*flags.options_for(flags.LINT, launcher=True), flags.option("--json")],
    epilog=usage.example_text("heyllm list --tags smoke"),
)
@_targets
def list_cases(**options: Any) -> None:
    """Show each layer's cases, and run nothing. Also `ls` and `cases`."""
    _hand_over(flags.LINT, options, "--list")


@_command("heyllm pipelines --watch", flags.STATUS)
@_targets
def pipelines(**options: Any) -> None:
    """Show each layer's last results, and run nothing. Also `status`."""
    _hand_over(flags.STATUS, options)


@launcher.command(
    params=[
        *(
            o
            for o in flags.options_for(*_pipeline.MUTATE_TOOLS, launcher=True)
            if o.name not in _NOT_FOR_MUTATE
        ),
        flags.option("--dry-run"),
    ],
    epilog=usage.example_text("heyllm mutate --min-coverage 0.8\nheyllm mutate --faults"),
)
@_targets
@_print_pipeline
def mutate(**options: Any) -> int:
    """Run the suite, then find what no case tests: an instruction, or a call that fails."""
    if options["faults"] and options["unit"]:
        raise click.UsageError("--unit is for prompts, which --faults leaves alone; remove one")
    tools = (flags.LINT, flags.EXEC, flags.MUTATE) if options["dry_run"] else _pipeline.MUTATE_TOOLS
    return _start(tools, options | {"no_ledger": True})


def _run(options: dict[str, Any]) -> int:
    if options["min_coverage"] is not None:
        raise Refusal("--min-coverage needs mutants; use `heyllm mutate`")
    wants_causes = options["triage"] or options["bisect"]
    return _start([t for t in _pipeline.RUN_TOOLS if wants_causes or t != flags.TRIAGE], options)


def _start(tools: Sequence[str], options: dict[str, Any]) -> int:
    plan = _pipeline.Plan(tools, options)
    if options["print_pipeline"]:
        click.echo(os.fsencode(plan.shell_line()))
        return 0
    if flags.REPORT in tools:
        report_files.destinations(options)
    return _pipeline.Pipeline().through(plan)


@_command("heyllm validate --profile ci", flags.LINT)
@_targets
def validate(**options: Any) -> None:
    """Check the suite without running it."""
    _hand_over(flags.LINT, options, "--check")


@_command("heyllm doctor", flags.DOCTOR)
def doctor(**options: Any) -> None:
    """Show which judged items are stable, without a model call."""
    _hand_over(flags.DOCTOR, options)


def _forward(tool: str, about: str) -> None:
    """A command that is all another tool's. It is declared here for help and completion."""
    name = tool.split()[-1].removeprefix("heyllm-")
    _FORWARDED[name] = tool
    operand = click.Argument(["operands"], nargs=-1, type=click.Path())
    launcher.add_command(
        click.Command(name, params=[*flags.options_for(tool), operand], help=about)
    )


_forward(flags.COMPARE, "Say whether the working tree is worse than a git ref, such as main.")
_forward(flags.TAP, "Run a command, and print the calls that it makes to a model.")
_forward(flags.INIT, "Write a small project that runs without keys.")
_forward(flags.IMPORT, "Translate a promptfoo config into a suite.")
_forward(flags.CAPTURE, "Turn what a user said into a case.")
_forward(flags.INGEST, "Import a file of complaints as stubs.")


@_command('eval "$(heyllm completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> int:
    """Print the script that completes commands and flags in a shell."""
    from click.shell_completion import shell_complete

    return shell_complete(launcher, {}, "heyllm", "_HEYLLM_COMPLETE", f"{shell}_source")


@_command("heyllm guide >> AGENTS.md")
def guide() -> None:
    """Print the guide for coding agents that write or convert a suite."""
    here = Path(__file__).parent
    shipped = here / "AGENTS.md"  # a checkout has it under docs/
    page = shipped if shipped.exists() else here.parents[1] / "docs" / "AGENTS.md"
    click.echo(page.read_bytes(), nl=False)


@_command("heyllm demo --keep my-copy")
@click.option("--keep", metavar="DIR", help="Put the example project in this new folder, to keep.")
def demo(keep: str | None) -> int:
    """Run an example project against a mock model. Needs no keys."""
    from heyllm import _demo

    return _demo.run(keep)


@launcher.command(hidden=True)
def version() -> None:
    """The same as --version."""
    click.echo(f"heyllm {__version__}")


@launcher.command("help", hidden=True)
@click.pass_context
def show_help(context: click.Context) -> None:
    """The same as --help."""
    click.echo(context.find_root().get_help())


def main() -> None:
    lifecycle.serve(launcher)
