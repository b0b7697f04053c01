// Finding a run of synapses, as petapy.ir.listed.Rows describes it.

struct alignas(8) DirectoryWord {
    unsigned delays, first_run;

    // -1 if the neuron has no synapse with this delay number, which must be one of this word's 32.
    __device__ __forceinline__ int run(unsigned delay) const {
        const unsigned bit = 1u << delay % 32;
        return delays & bit ? int(first_run + __popc(delays & (bit - 1))) : -1;
    }
};
