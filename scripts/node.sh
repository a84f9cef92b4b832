# Puts Node.js 26 or later on the path. Source it from the project's root, after common.sh.

has_node() { [[ $(node --print 'parseInt(process.versions.node)' 2>/dev/null) -ge 26 ]]; }

has_node || PATH=$PWD/target/node/bin:$PATH
if ! has_node; then
    # Debian's is too old.
    if [[ -n $conda_tool ]]; then
        "$conda_tool" create --quiet --yes --prefix "$PWD/target/node" --override-channels -c conda-forge nodejs=26
    else
        install_packages xz-utils
        case $(uname -m) in aarch64) machine=arm64 ;; *) machine=x64 ;; esac
        releases=https://nodejs.org/dist/latest-v26.x
        mkdir -p target/node
        (
            cd target/node
            curl -fsS "$releases/SHASUMS256.txt" | grep "linux-$machine.tar.xz" >checksum
            read -r _ archive <checksum
            curl -fsSO "$releases/$archive"
            sha256sum --quiet --check checksum
            tar -xJf "$archive" --strip-components 1
        )
    fi
    hash -r
fi
