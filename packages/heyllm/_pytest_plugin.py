"""Declares `pytest --heyllm`. Without that flag, nothing else is loaded."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("heyllm")
    group.addoption("--heyllm", action="store_true", help="Collect each heyllm case as a test.")
    group.addoption(
        "--heyllm-args",
        default="",
        metavar="FLAGS",
        help="Flags for `heyllm run`, as in --heyllm-args='--profile ci --strict'.",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("heyllm"):
        from heyllm._pytest_items import Plugin

        config.pluginmanager.register(Plugin(config), "heyllm-items")
