# Usage: sh power.sh FOLDER
#
# Runs one machine until standard input closes, which it does however the caller ends. Then nothing is left: the
# machine's mounts and network go with its last process, and its cgroups are removed here.
set -eu
folder=$1
here=$(dirname "$0")
. "$folder/settings"

cgroups=
children=
power_off() {
    set +e
    [ -z "$children" ] || kill -KILL $children 2>/dev/null
    wait
    for cgroup in $cgroups; do
        # It is busy until the kernel has ended every process.
        for _ in $(seq 100); do
            find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null && break
            sleep 0.1
        done
    done
}
trap power_off EXIT
trap exit INT TERM HUP

make_cgroup() {
    mkdir "$1/joiner-node-$$"
    cgroups="$cgroups $1/joiner-node-$$"
}
if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
    # Version 2 gives no controllers to the children of a cgroup that has processes, as the caller's has.
    make_cgroup /sys/fs/cgroup
else
    while IFS=: read -r _ controllers path; do
        controllers=${controllers#name=}
        parent=/sys/fs/cgroup/${controllers:-unified}$path
        [ -d "$parent" ] || continue
        make_cgroup "$parent"
        [ "$controllers" != cpuset ] || cp "$parent/cpuset.cpus" "$parent/cpuset.mems" "$parent/joiner-node-$$"
    done </proc/self/cgroup
fi

# The machine's only way out.
(cd "$folder" && exec socat UNIX-LISTEN:api.sock,fork "TCP:127.0.0.1:$API_PORT") &
children=$!

sh -ec 'for cgroup in $0; do echo $$ >"$cgroup/cgroup.procs"; done; exec "$@"' "$cgroups" \
    unshare --cgroup --ipc --mount --net --pid --uts --kill-child --propagation private \
    sh "$here/boot.sh" "$folder" &
children="$children $!"

read -r _ || true
