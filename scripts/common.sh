# shellcheck shell=bash
# Sourced by the other scripts, from the top of the repository.

# Installs the Python packages of a requirements file into .venv, once.
install_python() {
  local stamp=.venv/installed-${1//\//-}
  if ! cmp -s "$1" "$stamp"; then
    echo "Installing $1 into .venv" >&2
    [[ -x .venv/bin/pip ]] || python3 -m venv .venv
    .venv/bin/pip install --quiet --disable-pip-version-check --requirement "$1"
    cp "$1" "$stamp"
  fi
}

# Installs OpenTofu and one provider into a folder of .parts, once, with settings that make it use that provider alone.
install_tofu_with() {
  local home=$PWD/.parts/$1
  [[ ! -f $home/tofurc ]] || return 0
  echo "Installing .parts/$1" >&2
  micromamba create --yes --quiet --prefix "$home" --override-channels --channel conda-forge opentofu=1.11 "$2"
  cp --archive --link "$home/plugins/registry.terraform.io" "$home/plugins/registry.opentofu.org"
  printf 'provider_installation {\n  filesystem_mirror {\n    path = "%s"\n  }\n}\n' "$home/plugins" >"$home/tofurc"
}

install_tofu() {
  install_tofu_with tofu terraform-provider-aws=6
  install_tofu_with tofu-google terraform-provider-google=7
}

# The boot tests make namespaces, mounts and cgroups of their own, on cgroup v2 or hybrid cgroups.
can_boot() {
  ((EUID == 0)) && command -v apt-get >/dev/null && command -v micromamba >/dev/null &&
    [[ -w /sys/fs/cgroup/cgroup.procs || -w /sys/fs/cgroup/unified/cgroup.procs ]]
}

# Installs the real programs for the tests that this machine can run.
install_parts() {
  command -v micromamba >/dev/null || return 0
  install_tofu
  if can_boot; then scripts/install-parts; else scripts/install-parts conda helm python39; fi
}

install_actionlint() {
  [[ -x .parts/actionlint/bin/actionlint ]] ||
    micromamba create --yes --quiet --prefix "$PWD/.parts/actionlint" --override-channels --channel conda-forge actionlint
}

# Builds $prov.
build_prov() {
  cargo build --locked
  # shellcheck disable=SC2034
  prov=$(realpath "${CARGO_TARGET_DIR:-target}/debug/prov")
}

# Starts moto, and points this shell at it and at nothing else. It ends when this shell does.
start_emulator() {
  unset "${!AWS_@}" "${!PROV_@}"
  export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_EC2_METADATA_DISABLED=true
  export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null NO_PROXY=127.0.0.1 no_proxy=127.0.0.1
  coproc EMULATOR { exec .venv/bin/python scripts/emulator.py; }
  read -r AWS_ENDPOINT_URL _ <&"${EMULATOR[0]}"
  export AWS_ENDPOINT_URL
}

# The same for the fake of Google Cloud, with the bucket my-bucket in my-project as the state store.
start_gce_emulator() {
  local endpoint service
  unset "${!CLOUDSDK_@}" "${!GOOGLE_@}" "${!PROV_@}" STORAGE_EMULATOR_HOST
  export NO_PROXY=127.0.0.1 no_proxy=127.0.0.1 PROV_STATE_STORE=gs://my-bucket
  coproc GCE_EMULATOR { exec .venv/bin/python scripts/gce_emulator.py; }
  read -r endpoint <&"${GCE_EMULATOR[0]}"
  for service in COMPUTE DNS IAM CLOUDKMS CLOUDRESOURCEMANAGER STORAGE; do
    export "CLOUDSDK_API_ENDPOINT_OVERRIDES_$service=$endpoint"
  done
  GOOGLE_APPLICATION_CREDENTIALS=$(mktemp)
  export GOOGLE_APPLICATION_CREDENTIALS
  printf '{"type": "authorized_user", "client_id": "test", "client_secret": "test", "refresh_token": "owner", "token_uri": "%s"}' \
    "$endpoint/token" >"$GOOGLE_APPLICATION_CREDENTIALS"
  echo '["google", "storage.buckets.insert", {"project": "my-project", "body": {"name": "my-bucket"}}]' >&"${GCE_EMULATOR[1]}"
  read -r _ <&"${GCE_EMULATOR[0]}"
}
