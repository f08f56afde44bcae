#!/usr/bin/env bash
# Installs the named conda-forge environments for checks and benchmarks, unless they are up to date.
# With no names, prints the directory that holds them. The product needs none of them.
set -euo pipefail

user_cache=${XDG_CACHE_HOME:-$HOME/.cache}
[[ $OSTYPE != darwin* ]] || user_cache=$HOME/Library/Caches
tools=${GRAPHTRAIN_CACHE:-$user_cache/graphtrain}/tools
[[ $tools == /* ]] || tools=$PWD/$tools

install_environment() {
	local dir=$tools/$1 conda packages
	case $1 in
	# TensorBoard 2.19 does not start with a newer setuptools, and the TensorFlow built on a newer Abseil aborts.
	tensorflow) packages=(python=3.12 'tensorflow=2.19.1=cpu*' 'libabseil<20260107' tensorboard=2.19 'setuptools<81' pillow) ;;
	pytorch)
		packages=(python=3.12 'pytorch-cpu=2.13=cpu_mkl*' numpy pillow
			'torchvision=0.28=cpu*' timm=1.0.27 transformers=5.17 huggingface_hub=1.32 safetensors=0.8)
		;;
	jax) packages=(python=3.12 jax=0.10 'jaxlib=0.10=cpu*') ;;
	lint) packages=(python=3.14 golangci-lint=2.12.2 ruff=0.16.9 mypy=1.20.0 shellcheck) ;;
	*)
		echo "$0: unknown environment '$1'; there are tensorflow, pytorch, jax and lint" >&2
		exit 2
		;;
	esac
	# Written last, so an interrupted installation is done again.
	local mark=$dir/.graphtrain-packages
	[[ ! -f $mark || $(<"$mark") != "${packages[*]}" ]] || return 0

	conda=$(command -v micromamba || command -v mamba || command -v conda) || {
		echo "$0: the '$1' tools come from conda-forge: put micromamba, mamba or conda on the PATH" >&2
		exit 1
	}
	echo "installing ${packages[*]} in $dir" >&2
	rm -rf "$dir"
	"$conda" create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "${packages[@]}" >&2
	echo "${packages[*]}" >"$mark"
}

# conda-forge has no tf2onnx or LiteRT, so these come from their makers' wheels, and use the environment's own packages.
install_converters() {
	local dir=$tools/tensorflow packages=(tf2onnx==1.17.0 onnx==1.23.2 onnxruntime==1.31.1 ai-edge-litert==2.3.0)
	local mark=$dir/.graphtrain-wheels
	[[ ! -f $mark || $(<"$mark") != "${packages[*]}" ]] || return 0
	echo "installing ${packages[*]} in $dir" >&2
	"$dir/bin/python" -m pip install --quiet --no-deps --no-compile --root-user-action ignore "${packages[@]}" >&2
	echo "${packages[*]}" >"$mark"
}

(($#)) || echo "$tools"
for name; do
	install_environment "$name"
	[[ $name != tensorflow ]] || install_converters
done
