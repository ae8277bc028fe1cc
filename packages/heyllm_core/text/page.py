"""What the HTML reports of `run` and `compare` share: one offline file, with one look."""

from html import escape
from pathlib import Path

from heyllm_core.text.display import printable


def text(value: str) -> str:
    return escape(printable(value))


def head(title: str, styles: str = "", script_hash: str = "") -> str:
    """Nothing can be loaded, and no script can run but the one with that hash."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    policy += f"; script-src 'sha256-{script_hash}'" if script_hash else ""
    shared = Path(__file__).with_suffix(".css").read_text("utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{text(title)}</title>\n<style>{shared}\n{styles}</style></head>\n"
    )
