#!/usr/bin/env bash
# Install cwmix from $1 (the absolute path of a wheel or sdist, or a git URL) in a new environment
# outside the checkout, and use it there. `make check-package` and `make check-install` call this.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
tools=$checkout/.venv/bin
elsewhere=$(mktemp -d)
trap 'rm -rf "$elsewhere"' EXIT
cd "$elsewhere"

"$tools/uv" venv --quiet --python "$tools/python" environment
"$tools/uv" pip install --quiet --python environment/bin/python "$1"

# -I keeps the checkout and PYTHONPATH out of the search for modules.
environment/bin/python -I "$checkout/scripts/demo.py"
environment/bin/python -I - <<'PYTHON'
from importlib.resources import files

from cwmix import datasets

assert (files("cwmix") / "py.typed").is_file()
for name in datasets.names():
    assert list(datasets.load(name)) == list(datasets.describe(name).columns), name
PYTHON
echo "Installed and ran $1"
