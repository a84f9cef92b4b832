# Set-up shared by scripts/test and bench/run. Source it from the project's root.

# Installs those of these Debian packages that are missing.
install_packages() {
    local missing=() package sudo=
    if ! command -v apt-get >/dev/null; then
        echo "This script installs Debian packages: $*" >&2
        exit 1
    fi
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *"ok installed" ]] || missing+=("$package")
    done
    [[ ${#missing[@]} -gt 0 ]] || return 0
    [[ $(id -u) == 0 ]] || sudo=sudo
    $sudo apt-get update -qq
    # Slim images leave out /usr/share/doc, which is where the sites are.
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        -o 'Dpkg::Options::=--path-include=/usr/share/doc/*' "${missing[@]}"
}

# Makes a virtual environment at $1 with the Python $2, and installs the remaining arguments in it.
python_environment() {
    local folder=$1 python=$2
    shift 2
    [[ -x $folder/bin/python ]] || "$python" -m venv "$folder"
    "$folder/bin/python" -m pip install --quiet "$@"
}

conda_tool=$(command -v micromamba || command -v mamba || command -v conda || true)

if ! command -v cargo >/dev/null; then
    echo "Rust 1.100 or later is needed: see https://rustup.rs" >&2
    exit 1
fi
