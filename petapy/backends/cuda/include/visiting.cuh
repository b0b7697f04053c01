// Following spikes to their synapses. A synapse always falls to the same thread, so its visits keep their order.

// A view of a ring's present slot, through which the slots from `lag` steps ago on are read.
template <class T> struct Ring {
    View<const T> present;
    long long lag, slot, slots, slot_size;
    __device__ __forceinline__ T operator()(Index delay, Index b, Index item) const {
        View<const T> earlier = present;
        earlier.data += ((lag + delay > slot ? slots : 0) - lag - delay) * slot_size;
        return earlier(b, 0, 0, item);
    }
};

__device__ __forceinline__ Index run_in(View<const unsigned> directory, Index neuron, Index delay) {
    return DirectoryWord{directory(0, neuron, delay / 32, 0), directory(0, neuron, delay / 32, 1)}.run(delay);
}

// A warp has the neurons whose number leaves its own as the remainder, and its lanes share each one's entries.
template <class Find, class Visit>
__device__ __forceinline__ void follow_spikes(Ring<int> counts, Ring<int> neurons, Index batch, Index lags,
                                              Index warps, Find entries_of, Visit visit) {
    const Index warp = quotient(thread_number(), WARP), lane = threadIdx.x % WARP;
    if (warp >= warps) return;
    for (Index b = 0; b < batch; b++)
        for (Index delay = 0; delay < lags; delay++)
            for (Index first = 0, count = counts(delay, b, 0); first < count; first += WARP) {
                const bool is_own = first + lane < count && modulo(neurons(delay, b, first + lane), warps) == warp;
                for (unsigned waiting = __ballot_sync(ALL_LANES, is_own); waiting; waiting &= waiting - 1) {
                    const Index spike = first + __popc(~waiting & (waiting - 1)), neuron = neurons(delay, b, spike);
                    const Span entries = entries_of(neuron, delay);
                    for (Index entry = entries.first + lane; entry < entries.end; entry += WARP)
                        visit(b, delay, spike, neuron, entry);
                }
            }
}
