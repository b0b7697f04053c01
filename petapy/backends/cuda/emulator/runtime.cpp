// Runs a grid of CUDA threads on one CPU thread. In a kernel that has barriers, each is a fiber that runs
// until it must wait. Blocks, warps and lanes go in ascending or descending order, so a race shows as a
// difference.
#include "runtime.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

namespace petapy_emulator {
uint3 threadIdx, blockIdx, blockDim, gridDim;
const long long *sizes;

namespace {
constexpr unsigned WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 64 << 10;
enum State { WAITS_FOR_WARP, WAITS_FOR_BLOCK, HAS_ENDED };

struct Fiber {
    jmp_buf resume;
    bool has_started;
    State state;
    int line;
    unsigned exchanges;
};

Fiber fibers[MOST_THREADS];
// A lane can be one exchange ahead of another, so successive exchanges take turns with two sets of messages.
Message messages[2][MOST_THREADS];
alignas(16) char stacks[MOST_THREADS][STACK_BYTES], signal_stack[STACK_BYTES];
char fault[200];
jmp_buf scheduler;
sigjmp_buf failed;
const Kernel *kernel;
void **arguments;
bool reverse, uses_fibers;
// Of the barrier that the threads are coming to, and of the one that they have left.
bool has_vote, had_vote;

unsigned in_order(unsigned number, unsigned count) { return reverse ? count - 1 - number : number; }

// _setjmp, unlike swapcontext, switches without a system call.
[[gnu::noipa]] void wait(State state, int line) {
    if (!uses_fibers) fail("barrier in a kernel that was thought to have none");
    Fiber &fiber = fibers[threadIdx.x];
    fiber.state = state;
    fiber.line = line;
    if (!_setjmp(fiber.resume)) _longjmp(scheduler, 1);
}

void fiber_main() {
    for (;;) {
        fibers[threadIdx.x].exchanges = 0;
        kernel->thread(arguments);
        wait(HAS_ENDED, 0);
    }
}

[[gnu::noipa]] void resume(unsigned thread) {
    threadIdx.x = thread;
    if (_setjmp(scheduler)) return;
    if (fibers[thread].has_started) _longjmp(fibers[thread].resume, 1);
    fibers[thread].has_started = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[thread], 0, STACK_BYTES};
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
}

bool wait_alike(const Fiber &one, const Fiber &other) {
    return one.state == other.state && one.line == other.line;
}

// Runs a warp until it has ended or waits for the block.
void run_warp(unsigned first) {
    do {
        for (unsigned lane = 0; lane < WARP; lane++) resume(first + in_order(lane, WARP));
        for (unsigned lane = 1; lane < WARP; lane++)
            if (!wait_alike(fibers[first + lane], fibers[first]))
                fail("the lanes of a warp wait in different places");
    } while (fibers[first].state == WAITS_FOR_WARP);
}

void run_block_as_fibers() {
    const unsigned warps = blockDim.x / WARP;
    if (blockDim.x % WARP) fail("a kernel with barriers must have whole warps");
    do {
        had_vote = has_vote, has_vote = false;
        for (unsigned warp = 0; warp < warps; warp++) run_warp(in_order(warp, warps) * WARP);
        for (unsigned warp = 1; warp < warps; warp++)
            if (!wait_alike(fibers[warp * WARP], fibers[0]))
                fail("__syncthreads() is not reached by all warps");
    } while (fibers[0].state != HAS_ENDED);
}

void run_block_in_turn() {
    for (unsigned thread = 0; thread < blockDim.x; thread++) {
        threadIdx.x = in_order(thread, blockDim.x);
        kernel->thread(arguments);
    }
}

void run_grid() {
    for (unsigned block = 0; block < gridDim.x; block++) {
        blockIdx.x = in_order(block, gridDim.x);
        memset(kernel->shared, 0xFF, kernel->shared_end - kernel->shared);  // NaN until written
        uses_fibers ? run_block_as_fibers() : run_block_in_turn();
    }
}

void on_signal(int number) {
    fail(number == SIGSEGV ? "access outside a buffer"
                           : "index outside an array, misaligned access or bad arithmetic");
}
}  // namespace

void fail(const char *what) {
    snprintf(fault, sizeof fault, "%s in block %u, thread %u", what, blockIdx.x, threadIdx.x);
    siglongjmp(failed, 1);
}

bool wait_for_block(bool vote, int line) {
    has_vote |= vote;
    wait(WAITS_FOR_BLOCK, line);
    return had_vote;
}

const Message *exchange_in_warp(unsigned mask, const void *message, unsigned long size, int line) {
    if (mask != ~0u) fail("only full warp masks are emulated");
    Message *const set = messages[fibers[threadIdx.x].exchanges++ % 2];
    memcpy(&set[threadIdx.x], message, size);
    wait(WAITS_FOR_WARP, line);
    return &set[threadIdx.x / WARP * WARP];
}

// Returns null, or what went wrong.
extern "C" const char *petapy_emulator_launch(const Kernel *which, unsigned blocks, unsigned threads,
                                              const long long *its_sizes, void **its_arguments,
                                              int in_reverse) {
    if (blocks < 1 || blocks > 0x7FFFFFFF || threads < 1 || threads > MOST_THREADS)
        return "no GPU accepts this grid";
    if (which->shared_end - which->shared > 48 << 10) return "more than 48 KiB of shared memory";
    kernel = which, sizes = its_sizes, arguments = its_arguments;
    uses_fibers = which->marks_end - which->marks > 1, reverse = in_reverse;
    gridDim = {blocks, 1, 1}, blockDim = {threads, 1, 1};

    constexpr int SIGNALS[] = {SIGSEGV, SIGILL, SIGTRAP, SIGFPE}, SIGNAL_COUNT = sizeof SIGNALS / sizeof(int);
    struct sigaction action {}, old_actions[SIGNAL_COUNT];
    action.sa_handler = on_signal;
    action.sa_flags = SA_ONSTACK;
    stack_t stack{signal_stack, 0, sizeof signal_stack}, old_stack;
    sigaltstack(&stack, &old_stack);
    for (int n = 0; n < SIGNAL_COUNT; n++) sigaction(SIGNALS[n], &action, &old_actions[n]);
    fault[0] = 0;
    if (sigsetjmp(failed, 1))
        for (Fiber &fiber : fibers) fiber.has_started = false;
    else
        run_grid();
    for (int n = 0; n < SIGNAL_COUNT; n++) sigaction(SIGNALS[n], &old_actions[n], nullptr);
    sigaltstack(&old_stack, nullptr);
    return fault[0] ? fault : nullptr;
}
}  // namespace petapy_emulator
