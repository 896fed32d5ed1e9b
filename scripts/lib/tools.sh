# shellcheck shell=bash
# Installs the development tools on first use. Only system packages need root. Sourced by the scripts beside it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
tools=${HOLDFAST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/holdfast-dev}

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# need COMMAND HOW_TO_GET_IT
need() {
  command -v "$1" >/dev/null || die "$1 is not on PATH: $2"
}

run_uv() {
  if command -v uv >/dev/null; then
    uv "$@"
    return
  fi
  if [[ ! -x $tools/uv/bin/uv ]]; then
    need python3 "install Python 3 or uv"
    { python3 -m venv "$tools/uv" && "$tools/uv/bin/pip" -q install uv==0.13.15; } >&2 ||
      die "could not install uv with python3's venv and pip: install uv (or python3-venv) and try again"
  fi
  "$tools/uv/bin/uv" "$@"
}

# Prints the path of a Python 3.13, which LocalStack needs: the system's, micromamba's or uv's.
python_313() {
  # A pyenv shim answers only for the selected version.
  PYENV_VERSION=3.13 python3.13 -c 'import sys; print(sys.executable)' 2>/dev/null && return
  if command -v micromamba >/dev/null; then
    [[ -x $tools/python/bin/python3.13 ]] ||
      micromamba create -qy -p "$tools/python" -c conda-forge python=3.13 >&2 || return
    echo "$tools/python/bin/python3.13"
  else
    run_uv python install -q --no-bin 3.13 >&2 && run_uv python find --managed-python --no-project 3.13
  fi
}

# venv NAME: prints the folder of an environment that holds scripts/requirements/NAME.txt.
# The folder is named by the pins, so checkouts share it and a changed pin gets a fresh one.
venv() {
  local pins=$root/scripts/requirements/$1.txt folder python
  folder=$tools/$1-$(cksum <"$pins" | cut -d' ' -f1)
  if [[ ! -e $folder/installed ]]; then
    echo "Installing the $1 tools in $folder" >&2
    python=$(python_313) || die "could not get Python 3.13: install it so that python3.13 is on PATH"
    { run_uv venv -q --clear --no-project -p "$python" "$folder" &&
      run_uv pip install -q -p "$folder" -r "$pins"; } >&2 || die "could not install $pins"
    touch "$folder/installed"
  fi
  echo "$folder"
}

# system_packages NAME...: installs those that Debian or Ubuntu lacks. Elsewhere it only names them.
system_packages() {
  local name missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    echo "The tests need what these Debian packages provide: $*" >&2
    return
  fi
  for name; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  mkdir -p "$tools"
  # Two installs may start at once, and apt would refuse the second.
  { flock 9 && "${as_root[@]}" apt-get -qq update &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}"; } >&2 9>"$tools/apt.lock" ||
    die "could not install the packages that the tests need: apt-get install ${missing[*]}"
}

# conda_packages NAME=VERSION...: installs those that $tools/conda lacks. The tests look there, and then on the path.
conda_packages() {
  local package missing=() verb=install
  for package; do
    compgen -G "$tools/conda/conda-meta/${package/=/-}-*.json" >/dev/null || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is not on PATH, so the tests need the programs of these conda-forge packages there: $*" >&2
    return
  fi
  [[ -d $tools/conda/conda-meta ]] || verb=create
  micromamba "$verb" -qy -p "$tools/conda" -c conda-forge "${missing[@]}" >&2 ||
    die "could not install these packages from conda-forge: ${missing[*]}"
}

node_packages() {
  need npm "install Node.js 20 or later"
  [[ $root/node_modules/.package-lock.json -nt $root/package-lock.json ]] ||
    (cd "$root" && npm ci --ignore-scripts --no-audit --no-fund >&2)
}

# Prints the folder that cargo builds in.
target_folder() {
  (cd "$root" && cargo metadata --no-deps --format-version 1) |
    node -p 'JSON.parse(require("fs").readFileSync(0)).target_directory'
}
