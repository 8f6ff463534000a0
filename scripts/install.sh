# shellcheck shell=bash
# Installs what the other scripts find missing.

install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "Install these and run again: $*" >&2
        exit 1
    fi
    local as_root=(env)
    ((EUID == 0)) || as_root=(sudo env)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

# need COMMAND [PACKAGE]
need() {
    command -v "$1" >/dev/null || install_packages "${2:-$1}"
}
