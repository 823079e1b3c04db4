# shellcheck shell=sh
# Sourced with $root set to the checkout. Leaves an up-to-date environment in $venv.

venv="${root:?}/.venv"
stamp="$root
$(cd "$root" && cat pyproject.toml constraints.txt .python-version python/*.pth \
    python/oneflow_iree/toolchain/pins.json | cksum)"

bootstrap() (
    # Inside the checkout, pyenv's python3 would insist on the version in .python-version.
    cd /
    # The first python3 may belong to an active environment that has no pip.
    IFS=:
    for folder in $PATH; do
        if "$folder/python3" -c 'import pip' 2>/dev/null; then
            exec "$folder/python3" "$root/tools/bootstrap.py" "$stamp"
        fi
    done
    echo "error: setting up needs a python3 with pip on PATH"
    exit 2
)

if [ ! -x "$venv/bin/python" ] || [ "$(cat "$venv/.stamp" 2>/dev/null)" != "$stamp" ]; then
    bootstrap </dev/null >&2 || exit
fi
