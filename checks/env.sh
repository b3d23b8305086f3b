# shellcheck shell=bash
# Sourced from the repository's root: puts the pinned Python tools on PATH.

venv=$PWD/target/checks-venv
if ! cmp -s checks/requirements.txt "$venv/requirements.txt"; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r checks/requirements.txt
    cp checks/requirements.txt "$venv/requirements.txt"
fi
PATH=$venv/bin:$PATH
