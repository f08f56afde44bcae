#!/usr/bin/env bash
# Installs the named environments for checks and benchmarks, unless they are up to date.
# With no names, prints the directory that holds them. The product needs none of them.
set -euo pipefail

user_cache=${XDG_CACHE_HOME:-$HOME/.cache}
[[ $OSTYPE != darwin* ]] || user_cache=$HOME/Library/Caches
tools=${GRAPHTRAIN_CACHE:-$user_cache/graphtrain}/tools
[[ $tools == /* ]] || tools=$PWD/$tools

# Only on x86-64 does the plain name stand for the CUDA build.
tensorflow=tensorflow
[[ $HOSTTYPE != x86_64 ]] || tensorflow='tensorflow-cpu'

install_environment() {
	local dir=$tools/$1 conda packages wheel wheels=()
	case $1 in
	# conda-forge's TensorFlow is behind, as is its PyTorch, so these come from their makers' wheels.
	tensorflow | pytorch | trl)
		packages=(python=3.12 pip)
		while read -r wheel; do wheels+=("$wheel"); done < <(grep -v '^#' "$(dirname "$0")/${1/trl/pytorch}-requirements.txt")
		[[ $1 != tensorflow ]] || wheels+=("$tensorflow==2.22.0")
		[[ $1 != trl ]] || wheels+=(trl==1.21.0 datasets==5.2.0) # only bench/chat_trl.py needs these
		;;
	jax) packages=(python=3.12 jax=0.10 'jaxlib=0.10=cpu*' numpy=2.5) ;;
	ollama) packages=('ollama=0.24=cpu*') ;;
	uv) packages=(uv) ;;
	lint) packages=(python=3.14 golangci-lint=2.12.2 ruff=0.16.9 mypy=1.20.0 shellcheck) ;;
	*)
		echo "$0: unknown environment '$1'; there are tensorflow, pytorch, trl, jax, ollama, uv, lint and debian" >&2
		exit 2
		;;
	esac
	# Written last, so an interrupted installation is done again.
	local mark=$dir/.graphtrain-packages wanted="${packages[*]}${wheels[*]:+ ${wheels[*]}}"
	[[ ! -f $mark || $(<"$mark") != "$wanted" ]] || return 0

	conda=$(command -v micromamba || command -v mamba || command -v conda) || {
		echo "$0: the '$1' tools come from conda-forge: put micromamba, mamba or conda on the PATH" >&2
		exit 1
	}
	echo "installing the '$1' tools in $dir" >&2
	rm -rf "$dir"
	"$conda" create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "${packages[@]}" >&2
	if ((${#wheels[@]})); then
		install_environment uv # it unpacks PyTorch's gigabytes much sooner than pip
		"$tools/uv/bin/uv" pip install --quiet --no-cache --python "$dir/bin/python" "${wheels[@]}" >&2
	fi
	echo "$wanted" >"$mark"
}

# A minimal Debian, which stands in for the container's base image. It needs root and debootstrap.
install_debian() {
	local dir=$tools/debian
	[[ ! -d $dir ]] || return 0
	rm -rf "$dir.new"
	mkdir -p "$tools"
	unshare --mount debootstrap --variant=minbase bookworm "$dir.new" >&2
	rm -f "$dir.new"/var/cache/apt/archives/*.deb
	mv "$dir.new" "$dir"
}

(($#)) || echo "$tools"
for name; do
	if [[ $name == debian ]]; then install_debian; else install_environment "$name"; fi
done
