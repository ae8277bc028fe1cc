# Shell functions that make a venv and install into it, with uv if it is there. To be sourced.

find_python() {
    for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$python" -c 'import sys; print(sys.executable)'
            return
        fi
    done
    echo "heyllm needs Python 3.11 or newer; set PYTHON to such an interpreter" >&2
    return 2
}

make_venv() {
    [ -x "$1/bin/python" ] && return
    python=$(find_python)
    if command -v uv >/dev/null; then
        uv venv --quiet --python "$python" "$1"
    else
        "$python" -m venv "$1" || { rm -rf "$1"; return 2; }
    fi
}

install_into() {
    venv=$1
    shift
    echo "Installing into $venv ..." >&2
    if command -v uv >/dev/null; then
        uv pip install --quiet --compile-bytecode --python "$venv/bin/python" "$@"
    else
        pip_install "$venv" "$@"
    fi
}

pip_install() {
    venv=$1
    shift
    [ -x "$venv/bin/pip" ] || "$venv/bin/python" -m ensurepip --default-pip >/dev/null
    "$venv/bin/python" -m pip install --quiet "$@"
}
