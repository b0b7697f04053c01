// One thread goes through the window of one neuron. Neighbouring threads have neighbouring features.

constexpr float NO_WINNER = -1;

// The same synapses, with source and target swapped.
__device__ __forceinline__ Axis reversed(Axis axis) {
    return {axis.target_step, axis.source_step, axis.taps, axis.taps - 1 - axis.offset};
}

// Which cell of the patch of the pooled neuron `owner` the neuron `member` is.
__device__ __forceinline__ float cell_number(Axis back_y, Axis back_x, Point owner, Point member) {
    const Index columns = quotient(back_x.taps + back_x.target_step - 1, back_x.target_step);
    return (member.y - back_y.first_target(owner.y)) * columns + member.x - back_x.first_target(owner.x);
}

template <class Visit>
__device__ __forceinline__ void visit_window(Extent source, Axis along_y, Axis along_x, Point at, Visit visit) {
    const Span rows = along_y.sources(at.y, source.y), columns = along_x.sources(at.x, source.x);
    for (Index y = rows.first; y < rows.end; y++)
        for (Index x = columns.first; x < columns.end; x++) visit(Point{at.b, y, x, at.f});
}

template <bool by_sources>
__device__ __forceinline__ float window_mean(View<const float> source, Axis along_y, Axis along_x, Point at,
                                             float divisor) {
    float sum = 0;
    Index sources = 0;
    visit_window(source.shape, along_y, along_x, at, [&](Point from) {
        sum += source(from);
        sources++;
    });
    return sum / (!by_sources ? divisor : sources ? float(sources) : 1.0f);
}

template <bool last_wins, bool skips_zeros>
__device__ __forceinline__ float window_maximum(View<const float> source, Axis along_y, Axis along_x, Point at,
                                                float *winner) {
    float best = 0, cell = NO_WINNER;
    visit_window(source.shape, along_y, along_x, at, [&](Point from) {
        const float value = source(from);
        const bool is_larger = last_wins ? value >= best || value != value : !(value <= best) && best == best;
        if ((cell == NO_WINNER || is_larger) && !(skips_zeros && value == 0)) {
            best = value;
            cell = cell_number(reversed(along_y), reversed(along_x), at, from);
        }
    });
    if (winner) *winner = cell;
    return best;
}

template <bool keeps_strongest>
__device__ __forceinline__ float unpooled(View<const float> source, View<const float> winners, Axis along_y,
                                          Axis along_x, Point at) {
    float received = 0;
    visit_window(source.shape, along_y, along_x, at, [&](Point from) {
        const float sent = winners(from) == cell_number(along_y, along_x, from, at) ? source(from) : 0.0f;
        if (!keeps_strongest)
            received += sent;
        else if (fabsf(sent) > fabsf(received) || sent != sent)
            received = sent;
    });
    return received;
}
