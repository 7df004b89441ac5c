#!/bin/sh
# Assembles CUDA 11.8, the last toolkit that knows Kepler, in the folder given. Nothing is installed elsewhere.
# NVIDIA's wheels have its headers but only ptxas of its programs, so those come from Debian 12's package.
# usage: install_cuda_11.sh FOLDER PYTHON
set -eu
home=$1 python=$2
mkdir -p "$(dirname "$home")"
scratch=$(realpath "$(mktemp -d "$home.XXXXXX")")
trap 'rm -rf "$scratch"' EXIT

# apt gets lists of its own for the section non-free, from the mirror that the system uses.
apt_get() {
    apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Dir::Cache="$scratch" -o Dir::State::Lists="$scratch/lists" \
        -o Dir::Etc::SourceList="$scratch/non-free.list" -o Dir::Etc::SourceParts=- "$@"
}
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$') ||
    { echo "apt has no mirror of Debian; copy or link a CUDA 11.8 toolkit to $home instead" >&2; exit 1; }
echo "deb $mirror bookworm non-free" >"$scratch/non-free.list"
mkdir -p "$scratch/lists/partial"
apt_get update
(cd "$scratch" && apt_get download nvidia-cuda-toolkit && dpkg-deb --extract ./*.deb package)
"$python" -m pip install --quiet --disable-pip-version-check --no-compile --no-deps --target "$scratch/wheels" \
    nvidia-cuda-nvcc-cu11==11.8.89 nvidia-cuda-runtime-cu11==11.8.89 nvidia-cuda-cccl-cu12==12.6.77

cd "$scratch"
mkdir -p toolkit/bin toolkit/include
private=package/usr/lib/nvidia-cuda-toolkit
mv $private/bin/nvcc $private/bin/cicc $private/bin/crt toolkit/bin
mv $private/libdevice toolkit
for program in cudafe++ cuobjdump fatbinary nvdisasm nvlink ptxas; do mv package/usr/bin/$program toolkit/bin; done
cp -r wheels/nvidia/*/include/. toolkit/include
# nvcc 11.8 refuses any gcc after 11, though device code does not depend on it.
cat >toolkit/bin/nvcc.profile <<'END'
NVVMIR_LIBRARY_DIR = $(_HERE_)/../libdevice
PATH += $(_HERE_):
INCLUDES += "-I$(_HERE_)/../include" -D__NV_NO_HOST_COMPILER_CHECK $(_SPACE_)
END
cd - >/dev/null
mv "$scratch/toolkit" "$home"
