#!/usr/bin/env bash
# Gives the compose files to Compose, and the Kubernetes manifests to a real API server on loopback. No container runs.
# Needs docker-compose, kubectl, kube-apiserver, etcd and openssl on the PATH. PORT is the first of three free ports.
set -euo pipefail
cd "$(dirname "$0")/.."
port=${PORT:-17420}
scratch=$(mktemp -d)
servers=()
trap 'kill -KILL "${servers[@]}" 2>/dev/null; wait 2>/dev/null; rm -rf "$scratch"' EXIT

docker-compose -f compose.yaml config --quiet
POSTGRES_PASSWORD=a MODHOST_OPERATOR_KEY=b MODHOST_SECRET_KEY=c docker-compose -f compose.cluster.yaml config --quiet
echo 'Compose accepts both files.'

store=http://127.0.0.1:$((port + 1))
etcd --data-dir "$scratch/etcd" --listen-client-urls "$store" --advertise-client-urls "$store" \
  --listen-peer-urls "http://127.0.0.1:$((port + 2))" >"$scratch/log" 2>&1 &
servers+=($!)

token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >"$scratch/tokens"
openssl genrsa -out "$scratch/accounts.key" 2048
kube-apiserver --etcd-servers "$store" --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$port" \
  --endpoint-reconciler-type none --cert-dir "$scratch" --token-auth-file "$scratch/tokens" \
  --service-account-issuer check --service-account-key-file "$scratch/accounts.key" \
  --service-account-signing-key-file "$scratch/accounts.key" >>"$scratch/log" 2>&1 &
servers+=($!)

ask() {
  kubectl --kubeconfig /dev/null --cache-dir "$scratch/cache" --server "https://127.0.0.1:$port" --token "$token" \
    --certificate-authority "$scratch/apiserver.crt" --warnings-as-errors "$@"
}
for _ in $(seq 120); do ask get --raw /readyz >/dev/null 2>&1 && break || sleep 1; done
ask get --raw /readyz >/dev/null || { tail "$scratch/log"; exit 1; }

ask create namespace base
ask label namespace base pod-security.kubernetes.io/warn=restricted
ask create namespace jail
for variant in base jail; do ask apply --validate=strict -n "$variant" -k "deploy/kubernetes/$variant"; done
echo 'Kubernetes accepts both variants, and the base meets the "restricted" pod security standard.'
