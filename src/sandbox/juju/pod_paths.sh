#!/bin/sh
# Runs a hook where it finds what a pod has at fixed paths. It starts in namespaces of its own.
set -eu
root=$KUBECHARM_POD_ROOT

mkdir "$root"
mount -t tmpfs pod "$root"
mkdir -p "$root/charm" "$root/run/secrets/kubernetes.io"
for path in /* /run/*; do
    case $path in /charm | /run | /run/secrets) continue ;; esac
    if [ -L "$path" ]; then
        cp -P "$path" "$root$path"
    elif [ -d "$path" ]; then
        mkdir "$root$path"
        mount --rbind "$path" "$root$path"
    fi
done
ln -s "$KUBECHARM_CONTAINERS_DIR" "$root/charm/containers"
ln -s "$KUBECHARM_POD_ACCOUNT" "$root/run/secrets/kubernetes.io/serviceaccount"

host=${KUBECHARM_POD_FQDN%%.*}
hostname "$host"
printf '127.0.0.1 localhost\n%s %s %s\n' "$KUBECHARM_POD_ADDRESS" "$KUBECHARM_POD_FQDN" "$host" >"$root/hosts"
mount --bind "$root/hosts" "$root/etc/hosts"
exec unshare --root "$root" --wd "$PWD" "$@"
