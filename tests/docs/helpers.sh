#!/usr/bin/env bash
# Every command can use these functions.

python() { "$PYTHON" "$@"; }

# `check` and CI have installed all this, so an example only has to name the right thing.
pip() {
  [[ $1 == install && $# == 2 ]] || return
  if [[ $2 =~ ^(\./[^[]+)(\[(.+)\])?$ ]]; then
    grep -q "^${BASH_REMATCH[3]:-name} = " "$ROOT/${BASH_REMATCH[1]}/pyproject.toml"
  else
    grep -q "^$2==" "$TESTS/requirements.txt"
  fi
}
cargo() { [[ $* == 'install --locked --path .' ]] || { echo 'cargo does not run here' && false; }; }

# The rest are for table.py.
await() { until "$@"; do sleep 0.02; done; }
simulator() { curl -sSf "http://$CONTINUO_SIMULATE_LISTEN/simulator/$1" "${@:2}"; }
open_gate() { simulator "gates/$1/open" -X POST; }
has_said() { [[ $(continuo poll "$1") == "$2"* ]]; }
new_database() {
  local name=docs_$SRANDOM
  psql --quiet "$CONTINUO_TEST_POSTGRES" --command "create database $name" || return
  echo "${CONTINUO_TEST_POSTGRES%/*}/$name?sslmode=verify-full&sslrootcert=$CONTINUO_TEST_POSTGRES_CERT"
}
with_service() {
  continuo serve --store "$1" > service.log 2>&1 &
  await grep -q '^console at' service.log
  local status=0
  "${@:2}" || status=$?
  kill $! && wait $! && rm service.log && return "$status"
}
