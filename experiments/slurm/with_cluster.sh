#!/usr/bin/env bash
# Runs a command beside a one-node Slurm that exists only for it.
#
# The cluster has its own configuration, key and process namespace, so it meets no installed one, and all
# its processes end with the command. Its network namespace has nothing but loopback.
set -euo pipefail
PATH=$PATH:/usr/sbin

if [[ $$ != 1 ]]; then
    for program in slurmctld slurmd sbatch munged ip unshare; do
        command -v $program >/dev/null || {
            echo "$program is missing: apt-get install slurmctld slurmd slurm-client munge iproute2" >&2
            exit 1
        }
    done
    [[ $EUID == 0 ]] || { echo "slurmd and the namespaces need root" >&2; exit 1; }
    exec unshare --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"
fi

home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
trap 'exit 1' INT TERM
chmod 755 "$home"
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, Slurm's getaddrinfo finds no address

export SLURM_CONF=$home/slurm.conf
sed "s|HOME|$home|g" "$(dirname "$0")/slurm.conf" >"$SLURM_CONF"
mungekey --create --keyfile="$home/key"
munged --key-file="$home/key" --socket="$home/munge" --pid-file="$home/munged.pid" \
    --seed-file="$home/seed" --log-file="$home/munged.log"
slurmctld
slurmd

for _ in {1..60}; do
    [[ $(sinfo --noheader --partition=usual --format=%t) == idle ]] && ready=1 && break
    sleep 1
done
[[ -v ready ]] && "$@" || { tail -n 15 "$home"/*.log >&2; exit 1; }
