// What the emulator's runtime offers to a kernel's library.

struct uint3 {
    unsigned x, y, z;
};

namespace petapy_emulator {
extern uint3 threadIdx, blockIdx, blockDim, gridDim;
// The numbers that a GPU would have compiled in.
extern const long long *sizes;

struct Kernel {
    void (*thread)(void **arguments);
    // The kernel's shared memory.
    char *shared, *shared_end;
    // A byte for each barrier in its code, and one more.
    const char *marks, *marks_end;
};

// Room for what one lane shows to the others.
struct alignas(8) Message {
    char bytes[32];
};

[[noreturn]] void fail(const char *what);
// Returns whether any thread of the block voted yes.
bool wait_for_block(bool vote, int line);
// Waits for all 32 lanes, and returns the message of each. Those last until the warp's next operation.
const Message *exchange_in_warp(unsigned mask, const void *message, unsigned long size, int line);
}  // namespace petapy_emulator
