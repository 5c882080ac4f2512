"""What releases have made public, and samples of their formats. See docs/compatibility.md."""

from pathlib import Path

# One for each release. Nothing in them changes once it is out.
RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/names.txt"))
