"""Prints the README's picture: a real `ccb demo`, as a terminal shows it. Needs tmux."""

import io
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from ccbridge.demo.stage import sealed_environment

COLUMNS = 100
# rich's own template loads a font from the web.
SVG = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>.{unique_id}-matrix {{ font: {char_height}px monospace; }} {styles}</style>
<defs>{lines}</defs>{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>"""

with tempfile.TemporaryDirectory() as folder:
    tmux, env = ["tmux", "-u", "-S", f"{folder}/socket"], sealed_environment(Path(folder))
    demo = f"{shlex.quote(sys.executable)} -m ccbridge demo; tmux wait-for -S ended; sleep 60"
    subprocess.run([*tmux, "new", "-d", "-x", str(COLUMNS), "-y", "120", demo], env=env, check=True)
    subprocess.run([*tmux, "wait-for", "ended"], env=env, check=True, timeout=120)
    screen = subprocess.check_output([*tmux, "capture-pane", "-ep"], env=env, encoding="utf-8")
    subprocess.run([*tmux, "kill-server"], env=env, check=True)

console = Console(record=True, width=COLUMNS, file=io.StringIO())
shown = Text.from_ansi(screen)
shown = shown[: shown.plain.index("\nNext, in")]
shown.rstrip()
console.print(shown)
print(console.export_svg(title="", code_format=SVG))
