# shellcheck shell=bash
# Seeded runs of the libFuzzer targets in test/fuzz.

# The build's own archives will not do: they lack the instruments, and may hold GCC's bytecode.
fuzz_compiler() {
    clang -std=c11 -D_GNU_SOURCE -O0 -gline-tables-only -fsanitize=fuzzer,address,undefined \
        -fno-sanitize-recover=all -I"$TEST_TOP/src" -I"$TEST_BUILD" "$@"
}

# fuzz TARGET RUNS SOURCE...: links test/fuzz/TARGET.c with these files of src/, and runs it from the
# seeds in the folder "corpus". The long form does 25 times the runs.
fuzz() {
    require_command clang
    time_limit 900
    local runs=$2 source object objects=() use_comparisons=0
    # Compared values include addresses, so with them no two runs are the same.
    ! is_long || ((runs *= 25, use_comparisons = 1))
    mkdir -p corpus "$TEST_RUN/fuzz"
    for source in "${@:3}" util/{log,memory,names,options,status,text,wire,words}.c; do
        object=$TEST_RUN/fuzz/${source//\//-}.o
        [[ -f $object ]] || fuzz_compiler -c "$TEST_TOP/src/$source" -o "$object"
        objects+=("$object")
    done
    # A target needs only a part of each file. A call to what was left out would end the run.
    fuzz_compiler "$TEST_TOP/test/fuzz/$1.c" "${objects[@]}" -no-pie -Wl,--unresolved-symbols=ignore-all \
        -lssl -lcrypto -levent_core -lsqlite3 -ljansson -lblosc -o fuzzer
    assert_succeeds ./fuzzer -seed=1 -runs="$runs" -max_len=1024 -timeout=100 \
        -use_cmp=$use_comparisons corpus
    assert_contains stderr "Done $runs runs"
}
