#!/usr/bin/env bash
# For the blocks that cannot run here: each function checks what it can of a command.

# These two refuse an unknown flag before they come to --help.
continuo() { command continuo "$@" --help > /dev/null; }

kubectl() {
  local words=()
  while (($#)) && [[ $1 != -- ]]; do words+=("$1") && shift; done
  command kubectl "${words[@]}" --help > /dev/null || return
  # What it names has to be in the chart that was rendered last.
  if [[ ${words[*]} =~ (secret|service|deployment)[\ /](continuo[a-z-]*) ]]; then
    grep -iA3 "^kind: ${BASH_REMATCH[1]}$" rendered.yaml | grep -E "name: \"?${BASH_REMATCH[2]}\"?$" >&2 || return
  fi
  (($# == 0)) || "${@:2}"
}

helm() { [[ $1 =~ ^(install|upgrade)$ ]] && command helm template "${@:2}" > rendered.yaml; }
docker() { [[ $1 == push || ($1 == build && -f $ROOT/${*: -1}/Dockerfile) ]]; }
az() { [[ $* == login ]]; }
dotnet() { [[ "$1 $2" == 'add package' && $# == 3 ]]; }

# Each target, test name and variable has to occur in the source.
cargo() {
  local word part
  [[ $1 =~ ^(build|test|bench)$ ]] || return
  for word in "${@:2}" $(compgen -e CONTINUO_TEST_); do
    [[ $word == -* ]] && continue
    for part in ${word//::/ }; do
      git -C "$ROOT" grep -qF "$part" -- Cargo.toml benches scripts src tests ':!*.md' ':!tests/docs' ||
        { echo "the source has no $part" && return 1; }
    done
  done
}

# The project's own scripts only have to exist. A scripts/with-* passes its command on.
while read -r mode _ _ script; do
  [[ $mode == 100755 && $script == */* ]] || continue
  if [[ $script == scripts/with-* ]]; then eval "$script() { \"\$@\"; }"; else eval "$script() { :; }"; fi
done < <(git -C "$ROOT" ls-files --stage)
