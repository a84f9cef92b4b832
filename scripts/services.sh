# Installs the servers that testbed/ starts. Source it from the project's root, after common.sh.

command -v valkey-server >/dev/null || install_packages redis-server

# Garage is the S3 server. Debian 12 has none that is small.
if ! command -v garage >/dev/null && [[ ! -x target/services/bin/garage ]]; then
    if [[ -n $conda_tool ]]; then
        "$conda_tool" create --quiet --yes --prefix "$PWD/target/services" --override-channels -c conda-forge garage=2
    else
        echo "Building Garage, which takes some minutes; micromamba would install it in seconds." >&2
        cargo install garage --version 2.5.0 --locked --debug --root target/services \
            --no-default-features --features bundled-libs,sqlite
    fi
fi
