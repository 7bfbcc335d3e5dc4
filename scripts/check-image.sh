#!/usr/bin/env bash
# Builds the Dockerfile and raises events against the image, with no container engine and no image registry.
# Run it as root on Debian, with buildah and debootstrap installed and a Node 24 or later in a folder of its own:
#   scripts/check-image.sh NODE_FOLDER [SCRATCH_FOLDER]
# A scratch folder that is named is kept, and a later run reuses its base image.
set -euo pipefail
node_folder=$(realpath "${1:?Name a folder that holds bin/node and bin/npm.}")
scratch=$(realpath -m "${2:-$(mktemp -d)}")
keeps_scratch=${2:+yes}
cd "$(dirname "$0")/.."
mkdir -p "$scratch"

export BUILDAH_ISOLATION=chroot CONTAINERS_STORAGE_CONF=$scratch/storage.conf
printf '[storage]\ndriver="vfs"\ngraphroot="%s/store"\nrunroot="%s/run"\n' "$scratch" "$scratch" >"$CONTAINERS_STORAGE_CONF"

clean_up() {
  buildah rm --all >/dev/null
  [ -n "$keeps_scratch" ] || rm -rf "$scratch"
}
trap clean_up EXIT

# Stands in for the official Node image.
build_base() {
  [ -x "$scratch/rootfs/bin/sh" ] || debootstrap --variant=minbase bookworm "$scratch/rootfs"
  local base
  base=$(buildah from scratch)
  buildah add -q "$base" "$scratch/rootfs" /
  buildah add -q "$base" "$node_folder" /usr/local
  buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$base"
  buildah run "$base" -- useradd -m -u 1000 node
  if [ -n "${NODE_EXTRA_CA_CERTS:-}" ]; then
    buildah copy -q "$base" "$NODE_EXTRA_CA_CERTS" /etc/extra-ca.crt
    buildah config --env NODE_EXTRA_CA_CERTS=/etc/extra-ca.crt "$base"
  fi
  buildah commit -q --rm "$base" localhost/modhost-base
}

buildah inspect --type image localhost/modhost-base >/dev/null 2>&1 || build_base
buildah bud --pull-never --format docker --build-arg BASE=localhost/modhost-base -t localhost/modhost .
for how in chroot namespace; do "$node_folder/bin/node" scripts/try-image.ts localhost/modhost "$how"; done
