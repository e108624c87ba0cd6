#!/bin/sh
# Starts the bundled Postgres. It needs only the shell's built-in commands and Postgres's own programs.
set -eu
PATH=/usr/lib/postgresql/15/bin:$PATH
cd /var/lib/postgresql/data

# A folder counts once `current` names it, so a first start that is cut short does no harm.
if [ ! -s current ]; then
  number=1
  while [ -e "cluster-$number" ]; do number=$((number + 1)); done
  initdb --pgdata="cluster-$number" --username=lockstep --encoding=UTF8 --locale=C --auth=reject
  echo 'CREATE DATABASE lockstep' | postgres --single -D "cluster-$number" -c exit_on_error=on postgres
  echo "cluster-$number" >current
fi
read -r folder <current
export PGDATA="$PWD/$folder"
# Some storage drivers make every file writable for the group at each mount, which Postgres refuses.
if command -v chmod >/dev/null; then chmod 700 "$PGDATA"; fi

# The Secret is the truth, also when it was made anew for an old volume.
read -r password </etc/lockstep/password || [ -n "$password" ]
printf '%s\n' "ALTER ROLE lockstep PASSWORD \$password\$$password\$password\$" |
  postgres --single -c exit_on_error=on -c log_min_error_statement=panic postgres >/dev/null

# Only one database, as the login of a run could fill the others.
printf 'local all all trust\nhost lockstep all all scram-sha-256\n' >/var/run/postgresql/hba.conf
exec postgres -c hba_file=/var/run/postgresql/hba.conf -c unix_socket_directories=/var/run/postgresql \
  -c 'listen_addresses=*' -c "max_connections=$MAX_CONNECTIONS"
