#!/bin/sh
# Makes whichever secrets are missing, starts the cluster of compose.yaml, and waits until it has a quorum.
# Arguments go to `docker compose`, as in `deploy/up.sh --profile prometheus`.

set -eu
here="$(dirname "$0")"

# Compose mounts a secret's file with the owner and mode that it has here, and the containers run as other users.
# So the files are readable by all, and it is their folder that keeps this machine's other users out.
mkdir -p "$here/secrets"
chmod 700 "$here/secrets"

for name in admin-password cluster-secret metrics-token; do
  file="$here/secrets/$name"

  if [ ! -s "$file" ]; then
    od -A n -N 24 -t x1 /dev/urandom | tr -d ' \n' >"$file"
  fi

  chmod 644 "$file"
done

# Prometheus reads these in place, and the checkout may have been made under a strict umask.
chmod -R a+rX "$here/prometheus"

docker compose --file "$here/compose.yaml" "$@" up --build --wait

cat <<END

Console:  http://127.0.0.1:7401, as admin, with the password in $here/secrets/admin-password
Clients:  export TOWPATH_SERVER=127.0.0.1:7400,127.0.0.1:7410,127.0.0.1:7420
Kafka:    the same addresses, with SASL; see docs/deployment.md
END
