# shellcheck shell=sh
# Sourced with $root set to the checkout. Leaves an up-to-date environment in $venv.

venv="${root:?}/.venv"
stamp="$root
$(cd "$root" && cat pyproject.toml constraints.txt .python-version python/*.pth | cksum)"

if [ ! -x "$venv/bin/python" ] || [ "$(cat "$venv/.stamp" 2>/dev/null)" != "$stamp" ]; then
    if ! command -v python3 >/dev/null; then
        echo "error: setting up needs python3, with pip, on PATH" >&2
        exit 2
    fi
    # Inside the checkout, pyenv's python3 would insist on the version in .python-version.
    (cd / && exec python3 "$root/tools/bootstrap.py" "$stamp") </dev/null >&2 || exit
fi
