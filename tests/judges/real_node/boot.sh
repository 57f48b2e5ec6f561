# The first process of a machine, in the namespaces that power.sh made. It leaves the host's files behind for a root of
# its own, where only FOLDER, as /instance, leads back.
set -eu
[ $$ = 1 ] || { echo "boot.sh must be started by power.sh" >&2; exit 1; }
folder=$1
. "$folder/settings"

mount -t tmpfs -o "size=$DISK_BYTES,mode=755" disk "$folder/root"
cd "$folder/root"
mkdir -p dev instance old opt/bin proc run sys tmp usr var/lib/kubelet var/log
ln -s /run var/run
cp -r "$folder/etc" .
for name in bin sbin lib lib64; do
    ln -s "usr/$name" "$name"
done
mount --bind -o ro /usr usr
mount --bind "$folder" instance
touch opt/bin/kubelet
mount --bind -o ro "$KUBELET" opt/bin/kubelet
for device in null zero full random urandom tty; do
    touch "dev/$device"
    mount --bind "/dev/$device" "dev/$device"
done
# The kubelet insists on a kernel log, and the real one is the host's.
touch dev/kmsg

mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
    mount -t cgroup2 cgroup2 sys/fs/cgroup
    # As above the machine, so inside it: a cgroup with children has no processes.
    mkdir sys/fs/cgroup/init
    echo $$ >sys/fs/cgroup/init/cgroup.procs
    sed 's/[a-z_]\+/+&/g' sys/fs/cgroup/cgroup.controllers >sys/fs/cgroup/cgroup.subtree_control
else
    mount -t tmpfs cgroups sys/fs/cgroup
    while IFS=: read -r _ controllers _; do
        name=${controllers#name=}
        [ -n "$name" ] && [ -d "/sys/fs/cgroup/$name" ] || continue
        mkdir "sys/fs/cgroup/$name"
        mount -t cgroup -o "$controllers" cgroup "sys/fs/cgroup/$name"
    done </proc/self/cgroup
fi

# The kernel's settings are the host's, but for those of the network.
mount --bind proc/sys/net proc/sys/net
mount --rbind proc/sys proc/sys
mount -o remount,bind,ro proc/sys
(cd "$folder/shown" && find . -type f) | while read -r file; do
    mount --bind -o ro "$folder/shown/$file" "$file"
done

pivot_root . old
cd /
umount --lazy /old
mount --make-rshared /

hostname "$NAME"
ip link set lo up
ip address add "$ADDRESS/32" dev lo
socat "TCP-LISTEN:$API_PORT,bind=127.0.0.1,fork,reuseaddr" UNIX-CONNECT:/instance/api.sock &

containerd >/instance/containerd.log 2>&1 &
ctr --connect-timeout 60s --namespace k8s.io images import /instance/image.tar

# Unquoted, since systemd too splits these at spaces.
set -f
/opt/bin/kubelet $KUBELET_FLAGS >/instance/kubelet.log 2>&1 || true
touch /instance/kubelet-ended
