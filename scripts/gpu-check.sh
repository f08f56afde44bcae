#!/usr/bin/env bash
# Usage: gpu-check.sh [FLAGS OF train bench]. Installs the CUDA build unless one is in use, tests the GPU against the CPU,
# times it with XLA and without, and prints a report to paste. A part that fails does not stop those that could explain it.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

doctor=$(bin/train doctor 2>/dev/null)
if ! grep -q '^cuda  *complete\|^device  *GPU' <<<"$doctor"; then
	GRAPHTRAIN_LIBTENSORFLOW=$(bin/train setup --gpu) || exit
	export GRAPHTRAIN_LIBTENSORFLOW
fi

failed=()
part() {
	local name=$1
	shift
	printf '\n$ %s\n' "$*"
	"$@" 2>&1 || { failed+=("$name") && false; }
}

# A run that is stopped and resumed must record the same losses as one that is not.
# shellcheck disable=SC2329 # part calls it
resume_exactly() {
	local runs status=0 train=(bin/train --model resnet --depth 8 --device gpu --deterministic)
	runs=$(mktemp -d)
	losses() { bin/train scalars "$1" --run train --tag loss --format csv | cut -d, -f3,5; }
	{
		"${train[@]}" --max-steps 20 --logdir "$runs/whole" &&
			"${train[@]}" --max-steps 10 --logdir "$runs/resumed" &&
			"${train[@]}" --max-steps 20 --logdir "$runs/resumed"
	} >"$runs/log" 2>&1 || { tail "$runs/log" && status=1; }
	((status)) || [[ $(losses "$runs/whole" | wc -l) -eq 21 ]] || status=1
	((status)) || diff <(losses "$runs/whole") <(losses "$runs/resumed") || status=1
	((status)) || echo "all 20 losses are equal"
	rm -rf "$runs"
	return "$status"
}

# Training, evaluation and samples must each compile, and none may fall back.
# shellcheck disable=SC2329 # part calls it
train_on_text() {
	local runs status=0
	runs=$(mktemp -d)
	cp LICENSE "$runs/text.txt"
	bin/train --model gpt --data "$runs/text.txt" --device gpu --xla --epochs 2 --logdir "$runs/gpt" >"$runs/log" 2>&1 || status=1
	grep 'XLA\|^epoch' "$runs/log"
	! grep -q 'op by op' "$runs/log" || status=1
	((status == 0)) || tail "$runs/log"
	rm -rf "$runs"
	return "$status"
}

report() {
	echo '```'
	bin/train --version
	uname -srm
	part driver nvidia-smi --query-gpu=name,compute_cap,driver_version,memory.total --format=csv
	part library bin/train doctor
	if part "first steps" bin/train bench --model mlp --device gpu --steps 20; then
		part tests "${GO:-go}" test -tags gpu -count=1 -timeout 60m -v ./internal/testkit/gpucheck
		for xla in true false; do
			for precision in float32 auto; do
				part "$precision --xla=$xla" bin/train bench --model resnet --device gpu --precision $precision --xla=$xla "$@"
			done
			part "large images --xla=$xla" bin/train bench --model resnet50 --input-shape 224x224x3 --batch-size 64 --device gpu \
				--xla=$xla --breakdown
		done
		part "language with XLA" train_on_text
		part "exact resume" resume_exactly
	fi
	local IFS=,
	if ((${#failed[@]})); then printf '\nFAILED: %s\n' "${failed[*]}"; else printf '\nPASSED\n'; fi
	echo '```'
	((${#failed[@]} == 0))
}

report "$@" | awk -v home="${HOME:-}/" '
	/^=== / { next }
	{ while (home != "/" && home != "//" && (at = index($0, home))) $0 = substr($0, 1, at - 1) "~/" substr($0, at + length(home)) }
	{ print; fflush() }' | tee bin/gpu-check.md
status=$?
echo "This report is in bin/gpu-check.md." >&2
exit $status
